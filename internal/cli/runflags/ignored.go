package runflags

import (
	"strings"

	"github.com/spf13/pflag"
)

// The flags of docker run that do not affect placement, as NAME or NAME,SHORTHAND.
// They must still be registered, or the parser could not tell a flag's value from IMAGE.
const (
	ignoredSwitches = `detach,d disable-content-trust init interactive,i no-healthcheck oom-kill-disable
		privileged publish-all,P quiet,q read-only rm sig-proxy tty,t use-api-socket`

	ignoredWithValues = `add-host attach,a blkio-weight blkio-weight-device cap-add cap-drop cgroup-parent
		cidfile cpu-count cpu-percent cpu-rt-period cpu-rt-runtime detach-keys
		device-cgroup-rule device-read-bps device-read-iops device-write-bps device-write-iops
		dns dns-opt dns-option dns-search domainname entrypoint group-add
		health-cmd health-interval health-retries health-start-period health-timeout hostname,h
		io-maxbandwidth io-maxiops ip ip6 isolation kernel-memory link-local-ip log-opt
		mac-address memory-swap memory-swappiness net-alias network-alias oom-score-adj pull
		restart shm-size stop-signal stop-timeout storage-opt sysctl tmpfs
		ulimit user,u userns uts workdir,w`
)

func registerIgnored(flags *pflag.FlagSet) {
	for entry := range strings.FieldsSeq(ignoredSwitches) {
		name, shorthand, _ := strings.Cut(entry, ",")
		flags.BoolP(name, shorthand, false, "")
	}
	for entry := range strings.FieldsSeq(ignoredWithValues) {
		name, shorthand, _ := strings.Cut(entry, ",")
		flags.StringP(name, shorthand, "", "")
	}
}
