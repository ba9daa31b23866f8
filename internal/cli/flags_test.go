package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/shoal-cluster/shoal/internal/store/identity"
)

func TestEveryCommandHasAnExample(t *testing.T) {
	root := newRootCommand(&console{})
	addBuiltInCommands(root)
	for unread := []*cobra.Command{root}; len(unread) > 0; unread = unread[1:] {
		unread = append(unread, unread[0].Commands()...)
		args := strings.Fields(unread[0].CommandPath() + " --help")[1:]
		if help := succeed(t, args...); !strings.Contains(help, "Examples:") {
			t.Errorf("no example in:\n%s", help)
		}
	}
}

func TestVersion(t *testing.T) {
	for _, arg := range []string{"version", "--version", "-v"} {
		if got := succeed(t, arg); !strings.HasPrefix(got, "shoal "+version+" ") {
			t.Errorf("%s printed %q", arg, got)
		}
	}
}

func TestErrorsNameWhatIsAtFault(t *testing.T) {
	dir := newDir(t)
	url := "gossip://" + identity.Token{}.Encode() + "@127.0.0.1:1"
	tests := []struct {
		args []string
		want string
	}{
		{manage(dir, "--bogus"), "--bogus: see `shoal manage --help`"},
		{manage(dir, "--replication"), "unknown flag: --replication"},
		{manage(dir, "-strategy", "binpack"), "unknown shorthand flag: 's'"},
		{manage(dir, "--cluster-opt", "mesos.port=1"), "the keys are"},
		{manage(dir, "--advertise", "127.0.0.1:4000", "127.0.0.1:1"), "not a bare IP address"},
		{join(dir, url, "--ttl", "1m"), "unknown flag: --ttl"},
		{manage(dir, "--log-level", "loud"), "--log-level"},
		{manage(dir, "--log-format", "xml"), "--log-format"},
		{manage(dir, "--log-format", "json", "--strategy", "best"), `"level":"fatal","msg":"--strategy`},
		{manage(dir, "--metrics-addr", "9750"), "--metrics-addr"},
		{manage(dir, "--shutdown-timeout", "-1s"), "--shutdown-timeout"},
		{manage(dir, "--context-port", "70000"), "--context-port"},
		{manage(dir, "--join-file", "url", "127.0.0.1:1"), "--join-file needs a gossip cluster"},
		{manage(newDir(t), "--join-file", dir+"/absent/url"), "--join-file"},
		{join(dir, "--join-file", dir+"/absent"), "--join-file"},
		{join(dir, "--join-file", "/dev/null"), "--join-file: /dev/null does not hold"},
		{join(dir, url, "--join-file", "url"), "give only one"},
		{[]string{"doctor", "--data-dir", dir, "-H", absentEngine(dir)}, "no agent runs in " + dir},
		{manage(dir, "--gateway", "localhost"), `--gateway: "localhost" is neither`},
		{manage(dir, "--gateway", "127.0.0.1:80"), "--gateway"},
		{manage(dir, "--gateway", "224.0.0.1"), "--gateway"},
		{manage(dir, "--gateway", ""), "--gateway"},
		{manage(dir, "--subnet-pool", ""), `--subnet-pool: "" is not an IPv4 range`},
		{manage(dir, "--subnet-pool", "fd00::/16"), "is not an IPv4 range"},
		{manage(dir, "--subnet-pool", "10.1.0.0/24"), "must be from a /8 to a /22"},
		{manage(dir, "--subnet-pool", "10.0.0.0/7"), "must be from a /8 to a /22"},
		{manage(dir, "--subnet-pool", "10.50.0.0/12"), "which is 10.48.0.0/12"},
		{manage(dir, "--subnet-pool", "127.16.0.0/12"), "has loopback"},
		{manage(dir, "--max-move", ""), `--max-move: "" is not a size`},
		{manage(dir, "--max-move", "lots"), "--max-move"},
		{manage(dir, "--max-move", "-1GiB"), "--max-move"},
		{manage(dir, "--max-move", "99999999PiB"), "--max-move"},
		{manage(dir, "--strategy", "best"), "--strategy"},
		{manage(dir, "-f", "colour"), "--filter"},
		{manage(dir, "--cluster-opt", "swarm.overcommit=-1"), "swarm.overcommit=-1: want"},
		{manage(dir, "--cluster-opt", "swarm.overcommit=NaN"), "swarm.overcommit=NaN: want"},
		{manage(dir, "--cluster-opt", "swarm.createretry=some"), "swarm.createretry=some: want"},
		{manage(dir, "--cluster-opt", "swarm.other=1"), "the keys are"},
		{manage(dir, "--engine-failure-retry", "0"), "--engine-failure-retry"},
		{manage(dir, "--engine-refresh-min-interval", "0s"), "--engine-refresh-min-interval"},
		{manage(dir, "--engine-refresh-max-interval", "1s"), "--engine-refresh-max-interval"},
		{manage(dir, "--heartbeat", "0s"), "--heartbeat"},
		{manage(dir, "--label", "zone=eu"), "--label"},
		{manage(dir, "--gpus", "1"), "this node offers none"},
		{manage(dir, "--engine", "ssh://m1"), "--engine"},
		{manage(dir, "--engine", absentEngine(dir), "127.0.0.1:1"), "--engine needs a gossip cluster"},
		{manage(dir, "--engine", absentEngine(dir), "-H", absentEngine(dir)), "manage itself"},
		{manage(dir, "-H", "ftp://m1"), "-H ftp://m1"},
		{manage(dir, "-H", ":0"), "--insecure"},
		{manage(filepath.Join(dir, strings.Repeat("x", 100))), "shorter one with -H"},
		{manage(dir, "--tlscert", "cert.pem"), "need --tlsverify or --tls"},
		{manage(dir, "--tls"), "need --tlscert and --tlskey"},
		{manage(dir, "--tlsverify", "--tlscert", "c", "--tlskey", "k"), "needs --tlscacert"},
		{manage(dir, "--tls", "--tlscert", "absent.pem", "--tlskey", "k"), "--tlscert absent.pem"},
		{manage(dir, url), "this token is for `shoal join`"},
		{manage(dir, "consul://kv/swarm"), "gossip://"},
		{join(dir), "SHOAL_DISCOVERY"},
		{join(dir, "nodes://127.0.0.1:1"), "gossip://"},
		{join(dir, url[:50]+"@127.0.0.1:1"), "cut short"},
		{join(dir, url, "--engine", "none"), "--engine"},
		{join(dir, url, "--label", "zone"), "--label"},
		{join(dir, url, "--addr", "127.0.0.1:2375"), "--advertise"},
		{join(dir, url, "--advertise", "0.0.0.0"), "--advertise"},
		{join(dir, url, "--bind", "eth0"), "--bind"},
		{join(dir, url, "--tls-port", "70000"), "--tls-port"},
		{[]string{"token", "--data-dir", dir}, "--data-dir: " + dir + " holds no cluster"},
		{[]string{"list", "--timeout", "0s"}, "--timeout"},
		{[]string{"list", "file://" + dir + "/absent"}, "absent: no such file"},
	}
	for _, test := range tests {
		start(t, test.args...).wantFailure(t, test.want)
	}
}

func TestMisplacedTokenIsNotEchoed(t *testing.T) {
	dir := newDir(t)
	authority, err := identity.NewAuthority()
	check(t, err)
	token := authority.Token().Encode()
	for _, secret := range []string{token, "gossip://" + token + "@127.0.0.1:1"} {
		for _, args := range [][]string{
			{secret},
			{"help", secret},
			{"version", secret},
			{"token", secret},
			{"join", "--" + secret},
			{"join", "--tls-port", secret},
			manage(dir, secret),
			manage(dir, "--engine", secret),
		} {
			p := start(t, args...)
			<-p.done
			if said := p.stdout.String() + p.stderr.String(); strings.Contains(said, token[10:20]) {
				t.Errorf("the token is in %q", said)
			}
		}
	}
}

func TestVariables(t *testing.T) {
	t.Setenv("SHOAL_STRATEGY", "binpack")
	t.Setenv("SHOAL_HEARTBEAT", "9s")
	t.Setenv("SHOAL_INSECURE", "1")
	t.Setenv("SHOAL_FILTER", "health, port")
	t.Setenv("SHOAL_LABEL", `zone=eu,"disks=ssd,hdd"`)
	t.Setenv("SWARM_HOST", ":1,:2")
	t.Setenv("SWARM_ADVERTISE", "192.0.2.1")
	t.Setenv("SHOAL_ADVERTISE", "192.0.2.2")

	flags := newManageCommand(&console{}).Flags()
	flags.SetNormalizeFunc(resolveFlagAlias)
	check(t, flags.Parse([]string{"--heartbeat", "1s", "--api-enable-cors"}))
	check(t, setFromEnvironment(flags))

	got := make(map[string]string)
	flags.Visit(func(flag *pflag.Flag) { got[flag.Name] = flag.Value.String() })
	want := map[string]string{
		"strategy":  "binpack",
		"heartbeat": "1s",
		"insecure":  "true",
		"cors":      "true",
		"filter":    "[health,port]",
		"label":     `[zone=eu,"disks=ssd,hdd"]`,
		"host":      "[:1,:2]",
		"advertise": "192.0.2.2",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}

	t.Setenv("SHOAL_TIMEOUT", "soon")
	start(t, "list").wantFailure(t, "SHOAL_TIMEOUT")
}

func TestDiscoveryVariables(t *testing.T) {
	t.Setenv("SWARM_DISCOVERY", "swarm:1")
	if got := succeed(t, "list"); got != "swarm:1" {
		t.Errorf("with SWARM_DISCOVERY: %q", got)
	}
	t.Setenv("SHOAL_DISCOVERY", "shoal:1")
	if got := succeed(t, "list"); got != "shoal:1" {
		t.Errorf("with both: %q", got)
	}
	if got := succeed(t, "list", "n[1:2]:1"); got != "n1:1\nn2:1" {
		t.Errorf("with an argument: %q", got)
	}
}

func TestLogLevel(t *testing.T) {
	for flags, want := range map[logFlags]logrus.Level{
		{}:                           logrus.InfoLevel,
		{debug: true}:                logrus.DebugLevel,
		{debug: true, level: "warn"}: logrus.WarnLevel,
	} {
		log := logrus.New()
		check(t, flags.apply(log))
		if log.Level != want {
			t.Errorf("%+v gives %s, want %s", flags, log.Level, want)
		}
	}
}

func TestClusterFlags(t *testing.T) {
	var f clusterFlags
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	f.register(flags)
	check(t, flags.Parse(strings.Fields("--strategy binpack -f port -f health --cluster-opt swarm.createretry=2")))
	got, err := f.parse()
	check(t, err)
	if got.Scheduler.Strategy() != "binpack" || len(got.Scheduler.Filters()) != 2 || got.CreateRetries != 2 ||
		got.Overcommit != 0.05 || got.FailureLimit != 3 || got.RefreshMin != 0 || got.RefreshMax != 0 {
		t.Errorf("config = %+v", got)
	}
}

func TestMaxMove(t *testing.T) {
	for line, want := range map[string]int64{
		"": 10 << 30, "--max-move 0": 0, "--max-move 500MiB": 500 << 20, "--max-move 1.5g": 3 << 29, "--max-move 77": 77,
	} {
		var f clusterFlags
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		f.register(flags)
		check(t, flags.Parse(strings.Fields(line)))
		if got, err := f.parse(); err != nil || got.MaxMove != want {
			t.Errorf("%q gives %d (error %v), want %d", line, got.MaxMove, err, want)
		}
	}
}

func TestOnlyGivenPortsOverrideTheLastOnes(t *testing.T) {
	var f memberFlags
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	f.register(flags, "")
	check(t, flags.Parse(strings.Fields("--tls-port 0 --bind 0.0.0.0")))
	got, err := f.network()
	check(t, err)
	if got.GossipPort != nil || got.TLSPort == nil || *got.TLSPort != 0 || got.Bind.IsValid() {
		t.Errorf("network = %+v", got)
	}
}

func TestJoinFileReadsAsItWasSaved(t *testing.T) {
	const url = "gossip://token@10.0.0.1:7950"
	for name, text := range map[string]string{
		"clean":  url + "\n",
		"BOM":    "\ufeff\r\n " + url + " \r\n",
		"UTF-16": "\xff\xfe" + strings.Join(strings.Split(url+"\r\n", ""), "\x00") + "\x00",
	} {
		path := filepath.Join(t.TempDir(), "url")
		check(t, os.WriteFile(path, []byte(text), 0o600))
		if got, err := readJoinFile(path); got != url {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestShellQuote(t *testing.T) {
	for word, want := range map[string]string{
		"unix:///run/a.sock": "unix:///run/a.sock",
		"tcp://[::1]:1":      "'tcp://[::1]:1'",
		"ada's files":        `'ada'\''s files'`,
	} {
		if got := shellQuote(word); got != want {
			t.Errorf("shellQuote(%q) = %s, want %s", word, got, want)
		}
	}
}
