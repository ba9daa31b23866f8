# A web server that says $SAY, or else what the server at $ASK says.
FROM busybox
COPY serve /bin/
EXPOSE 80
STOPSIGNAL SIGKILL
CMD ["serve"]
