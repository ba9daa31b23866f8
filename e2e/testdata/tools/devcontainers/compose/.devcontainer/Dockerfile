FROM runner
RUN touch /built
