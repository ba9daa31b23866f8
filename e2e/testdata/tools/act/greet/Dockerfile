FROM busybox
CMD echo "saw: the action read $(cat word)"
