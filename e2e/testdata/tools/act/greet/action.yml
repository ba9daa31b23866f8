name: greet
description: An action that is built from a Dockerfile, and reads the job's workspace.
runs:
  using: docker
  image: Dockerfile
