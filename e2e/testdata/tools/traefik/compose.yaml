# A project behind the proxy. Its page comes from a service that only its own network reaches.
services:
  store:
    image: app
    environment:
      SAY: ${COMPOSE_PROJECT_NAME}
  web:
    image: app
    environment:
      ASK: store
    networks: [default, proxy]
    labels:
      - traefik.enable=true
      - traefik.http.routers.${COMPOSE_PROJECT_NAME}.rule=Host(`${COMPOSE_PROJECT_NAME}`)

networks:
  proxy:
    external: true
