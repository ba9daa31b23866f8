name: dev
services:
  dev:
    build: .
    command: sleep 3000
    volumes: ["..:/workspace"]
    depends_on:
      db: {condition: service_healthy}
  db:
    image: app
    environment: [SAY=db, "constraint:zone==b"]
    volumes: ["db:/www"]
    healthcheck: {test: wget -qO- localhost, interval: 1s}

volumes:
  db:
