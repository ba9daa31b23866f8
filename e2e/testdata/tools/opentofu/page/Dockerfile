FROM app
ENV ASK=store
