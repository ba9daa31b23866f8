FROM runner
RUN echo from the Dockerfile >/built
