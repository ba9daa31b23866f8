# Any image with a shell, Go 1.26 and CA roots will do.
ARG BUILDER=golang:1.26

FROM ${BUILDER} AS build
WORKDIR /src
COPY . .
# The build cannot see git, so `shoal version` has to be told.
ARG COMMIT
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -X github.com/shoal-cluster/shoal/internal/cli.commit=$COMMIT" -o /shoal .

FROM scratch
# For extenders that are reached by https.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /shoal /shoal
# A node's key is its identity, so it must outlive the container.
ENV SHOAL_DATA_DIR=/var/lib/shoal
VOLUME /var/lib/shoal
EXPOSE 7950/tcp 7950/udp 7951/tcp 7952/tcp
HEALTHCHECK --interval=5s --start-period=1m CMD ["/shoal", "health"]
ENTRYPOINT ["/shoal"]
CMD ["--help"]
