# A keeper is the first process of a machine, and holds its namespaces. When its input ends,
# because the lab was closed or its owner died, it removes what the machine leaves behind.
name=$1 dir=$2 private=$3 cgroup=$4 remove=$5

set -e
mount --make-rslave /
echo "$name" >/proc/sys/kernel/hostname
# Nothing on the machine may find the real machine's Docker socket.
mount -t tmpfs tmpfs /run
ln -s "$dir/docker.sock" /run/docker.sock
# Nor may /sys show the real machine's network devices, such as its docker0.
mkdir /run/cgroup
mount --move /sys/fs/cgroup /run/cgroup
mount -t sysfs sysfs /sys
mount --move /run/cgroup /sys/fs/cgroup
mount --bind "$dir/private" "$private"
set +e

trap '' HUP INT PIPE TERM
echo ready
read -r _
umount --lazy "$private"

# While this process lives, no other namespace can have the identity of its own.
end_processes() {
  alone=true
  for process in /proc/[0-9]*; do
    if [ "$process" != /proc/$$ ] && [ "$process/ns/uts" -ef /proc/$$/ns/uts ]; then
      kill -KILL "${process#/proc/}"
      alone=false
    fi
  done
  $alone
}

remove_cgroups() {
  # With cgroup v1, a paused container does not die until it is thawed.
  for state in /sys/fs/cgroup/freezer/"$cgroup"/*/freezer.state; do
    [ ! -e "$state" ] || echo THAWED >"$state"
  done
  for group in /sys/fs/cgroup/"$cgroup" /sys/fs/cgroup/*/"$cgroup"; do
    [ ! -d "$group" ] || find "$group" -depth -type d -delete || return
  done
}

clean_up() { end_processes && remove_cgroups && rm -rf --one-file-system "$remove"; }

tries=0
while [ $((tries += 1)) -lt 600 ]; do
  clean_up 2>/dev/null && exit
  sleep 0.05
done
clean_up
