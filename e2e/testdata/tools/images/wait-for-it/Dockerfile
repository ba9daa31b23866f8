# Stands in for the image with which gitlab-ci-local waits for a service: wait-for-it HOST:PORT -t SECONDS.
FROM busybox
ENTRYPOINT ["sh", "-c", "timeout $2 sh -c \"until nc ${0%:*} ${0#*:} </dev/null; do sleep 0.1; done\""]
