# A cluster to try, on one Docker: a manager, and three Docker-in-Docker engines with their agents.
#
#   docker compose up --detach --wait
#   docker compose exec -T manager /shoal context create shoal --address 127.0.0.1 -o - | docker context import shoal -
#   docker --context shoal run --rm hello-world
#
# ENGINE_IMAGE replaces the engines' image. `docker compose down --volumes` removes everything.
name: shoal

x-engine: &engine
  image: ${ENGINE_IMAGE:-docker:28-dind}
  privileged: true
  # Named outright, dockerd listens on no TCP port.
  command: [dockerd, --host=unix:///var/run/docker.sock, --host=unix:///engine/docker.sock]

x-agent: &agent
  image: shoal
  pull_policy: never
  command: [join, --join-file=/join/url, --engine=unix:///engine/docker.sock]
  restart: on-failure

services:
  manager:
    image: shoal
    build: .
    pull_policy: never
    command: [manage, --engine=none, --join-file=/join/url, --gateway=0.0.0.0]
    volumes: ["manager:/var/lib/shoal", "join:/join"]
    ports:
      - 127.0.0.1:7952:7952 # contexts
      - 127.0.0.1:8080-8089:8080-8089 # what containers publish

  engine-1: {<<: *engine, hostname: node-1, volumes: ["socket-1:/engine", "docker-1:/var/lib/docker"]}
  engine-2: {<<: *engine, hostname: node-2, volumes: ["socket-2:/engine", "docker-2:/var/lib/docker"]}
  engine-3: {<<: *engine, hostname: node-3, volumes: ["socket-3:/engine", "docker-3:/var/lib/docker"]}

  # Each agent shares its engine's network, so that a node's address is where its ports are.
  agent-1:
    <<: *agent
    network_mode: service:engine-1
    volumes: ["agent-1:/var/lib/shoal", "socket-1:/engine", "join:/join:ro"]
    depends_on: &manager {manager: {condition: service_healthy}}
  agent-2:
    <<: *agent
    network_mode: service:engine-2
    volumes: ["agent-2:/var/lib/shoal", "socket-2:/engine", "join:/join:ro"]
    depends_on: *manager
  agent-3:
    <<: *agent
    network_mode: service:engine-3
    volumes: ["agent-3:/var/lib/shoal", "socket-3:/engine", "join:/join:ro"]
    depends_on: *manager

volumes: {manager: , join: , agent-1: , agent-2: , agent-3: , socket-1: , socket-2: , socket-3: , docker-1: , docker-2: , docker-3: }
