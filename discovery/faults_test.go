package discovery

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/memberlist"
	"github.com/sirupsen/logrus"
)

const founderIP = "10.0.0.1"

// cluster starts a founder and then agents, size in all, and waits until their gossip is quiet.
func (n *network) cluster(size int) []*running {
	n.t.Helper()
	members := n.crowd(size)
	within(n.t, 2*time.Minute, together(members...)) // a missed rumour waits for the periodic exchange
	advance(5 * time.Second)
	return members
}

// steady fails the test if any of the members' views changes during d.
func steady(t *testing.T, d time.Duration, members ...*running) {
	t.Helper()
	before := make([]int, len(members))
	for i, m := range members {
		before[i] = len(m.updates())
	}
	advance(d)
	for i, m := range members {
		if changes := m.updates()[before[i]:]; len(changes) > 0 {
			t.Errorf("the view at %s changed: %v", m.Addr(), changes)
		}
	}
}

func TestAgentWaitsForItsManager(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		agent := n.start(agentAt("10.0.0.2", founderIP))
		advance(4 * time.Minute)
		must(t, agent.log.warnedOnce("10.0.0.1:7950", "keep trying"))
		if agent.HasManager() {
			t.Error("a lone agent has a manager")
		}

		manager := n.start(managerAt(founderIP))
		within(t, 20*time.Second, together(manager, agent))
		if !agent.HasManager() {
			t.Error("the agent has no manager")
		}
	})
}

func TestPartitionHeals(t *testing.T) {
	for name, side := range map[string]int{"founder alone": 1, "two and two": 2, "one agent alone": 3} {
		for _, length := range []time.Duration{20 * time.Second, 2 * time.Minute} {
			t.Run(fmt.Sprint(name, " for ", length), func(t *testing.T) {
				simulate(t, func(t *testing.T, n *network) {
					members := n.cluster(4)
					heal := n.partition(members[:side]...)
					advance(length)
					if length > time.Minute {
						must(t, together(members[:side]...)())
						must(t, together(members[side:]...)())
					}
					heal()
					within(t, 20*time.Second, together(members...))
				})
			})
		}
	}
}

func TestLongPartitionHealsWithASeedAndAManagerOnEachSide(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		members := []*running{n.start(managerAt("10.0.0.1")), n.start(agentAt("10.0.0.2", "10.0.0.1"))}
		members = append(members, n.start(managerAt("10.0.0.3", "10.0.0.1")), n.start(agentAt("10.0.0.4", "10.0.0.3")))
		within(t, time.Minute, together(members...))

		heal := n.partition(members[:2]...)
		advance(20 * time.Minute)
		heal()
		within(t, 30*time.Second, together(members...))
	})
}

func TestWholeClusterLeavesItsSeedAlone(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		founder := n.cluster(10)[0]
		before := n.dialsTo(founder.Addr())
		advance(5 * time.Minute)
		// memberlist's own exchanges come to about 10: each member starts one every 30 s.
		if dials := n.dialsTo(founder.Addr()) - before; dials > 30 {
			t.Errorf("the seed was dialled %d times", dials)
		}
	})
}

func TestGoodbyeIsQuickAndCrashIsNoticed(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		members := n.cluster(3)
		members[2].stop()
		within(t, time.Second, together(members[:2]...))
		must(t, members[2].sees(members...)) // leaving is no news about the others

		n.crash(members[1])
		within(t, 15*time.Second, together(members[0]))
	})
}

func TestRestartShowsANewBoot(t *testing.T) {
	for name, stop := range map[string]func(*network, *running){
		"goodbye": func(_ *network, m *running) { m.stop() },
		"crash":   (*network).crash,
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, n *network) {
				members := n.cluster(3)
				old := members[2]
				stop(n, old)
				members[2] = n.start(old.config)
				within(t, 10*time.Second, together(members...))

				was, is := old.self.entry(), members[2].self.entry()
				if is.ID != was.ID || is.Boot == was.Boot {
					t.Errorf("restarted as %v from %v, want the same ID and a new Boot", is, was)
				}
			})
		})
	}
}

func TestFounderThatRestartsUnmissedIsFound(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		members := n.cluster(3)
		n.crash(members[0]) // and is back, knowing nobody, before it is given up
		members[0] = n.start(members[0].config)
		within(t, 10*time.Second, together(members...))
	})
}

func TestRememberedPeersFindAFounderThatMoved(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		config := managerAt(founderIP)
		config.PeersFile = filepath.Join(t.TempDir(), "peers.json")
		founder, agent := n.start(config), n.start(agentAt("10.0.0.2", founderIP))
		within(t, 5*time.Second, together(founder, agent))
		advance(2 * time.Second)
		info, err := os.Stat(config.PeersFile) // before any exit, since a crash has none
		must(t, err)
		if mode := info.Mode().Perm(); mode != 0o600 {
			t.Errorf("the peers file has mode %o", mode)
		}
		founder.stop()

		config.Advertise = netip.MustParseAddr("10.0.0.9")
		config.Bind = config.Advertise
		within(t, 2*time.Second, together(n.start(config), agent))
	})
}

func TestDamagedPeersFileIsReplaced(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		config := agentAt("10.0.0.2", founderIP)
		config.PeersFile = filepath.Join(t.TempDir(), "peers.json")
		must(t, os.WriteFile(config.PeersFile, []byte("[{"), 0o600))
		founder, agent := n.start(managerAt(founderIP)), n.start(config)
		within(t, 5*time.Second, together(founder, agent))
		agent.stop()

		must(t, agent.log.warnedOnce(config.PeersFile))
		peers, err := agent.peers.load()
		must(t, err)
		if want := []peer{founder.self.peer()}; !slices.Equal(peers, want) {
			t.Errorf("remembered %v, want %v", peers, want)
		}
	})
}

func TestNewAddressKeepsTheID(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		members := n.cluster(3)
		moved := agentAt("10.0.0.9", founderIP)
		moved.Key = members[2].config.Key
		n.crash(members[2])
		members[2] = n.start(moved)
		within(t, 40*time.Second, together(members...))

		advance(time.Minute)
		if twins := members[2].Twins(); len(twins) > 0 {
			t.Errorf("its former self lives on as %v", twins)
		}
		if lost := members[0].roster.lostPeers(); len(lost) > 0 {
			t.Errorf("still looking for %v", lost)
		}
	})
}

func TestTwins(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		members := n.cluster(2)
		founder, original := members[0], members[1]
		config := agentAt("10.0.0.9", founderIP)
		config.Key = original.config.Key
		clone := n.start(config)
		steady(t, time.Minute, members...)

		if diff := cmp.Diff(entriesOf(original), clone.Twins()); diff != "" {
			t.Errorf("the clone's twins (-want +got):\n%s", diff)
		}
		if twins := original.Twins(); len(twins) > 0 {
			t.Errorf("the original has twins %v", twins)
		}
		third := n.start(agentAt("10.0.0.3", founderIP))
		within(t, time.Minute, together(founder, original, third))

		original.stop()
		within(t, 15*time.Second, together(founder, clone, third))
	})
}

func TestIncumbentOutranksAnOlderTwin(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		config := agentAt("10.0.0.9", founderIP)
		config.Key = keyOf("10.0.0.2")
		older := n.start(config)
		heal := n.partition(older)
		advance(time.Second)
		members := n.cluster(2)

		heal()
		steady(t, time.Minute, members[0])
		if len(members[1].Twins()) != 1 {
			t.Error("the twins have not met")
		}
	})
}

func TestUDPBlocked(t *testing.T) {
	for name, blocked := range map[string][]string{
		"everywhere":  {"10.0.0.1", "10.0.0.2", "10.0.0.3"},
		"at one host": {"10.0.0.3"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, n *network) {
				n.blockUDP(blocked...)
				members := n.cluster(3)
				steady(t, quietTime+time.Minute, members...)
				for _, m := range members {
					if slices.Contains(blocked, m.config.Bind.String()) {
						must(t, m.log.warnedOnce("UDP port 7950"))
					}
				}

				n.crash(members[2])
				members[2] = n.start(members[2].config)
				within(t, 10*time.Second, together(members...))
				steady(t, time.Minute, members...)
			})
		})
	}
}

func TestProbeThatOthersRelayIsNoSignOfBlockedUDP(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		members := n.cluster(3)
		n.blockUDPBetween(members[0], members[1])
		steady(t, 2*time.Minute, members...)
		if warnings := members[0].log.lines(logrus.WarnLevel); len(warnings) > 0 {
			t.Errorf("it warned: %q", warnings)
		}
	})
}

func TestWrongAdvertiseAddressIsExplained(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		n.cluster(2)
		config := agentAt("10.0.0.3", founderIP)
		config.Advertise = netip.MustParseAddr("172.17.0.2")
		agent := n.start(config)
		advance(quietTime + time.Minute)
		must(t, agent.log.warnedOnce("172.17.0.2:7950", "--advertise"))
	})
}

func TestHealthyClusterLogsOnlyDebugLines(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		members := n.cluster(3)
		members[0].log.SetLevel(logrus.DebugLevel)
		steady(t, 5*time.Minute, members...)
		for _, m := range members {
			if warnings := m.log.lines(logrus.WarnLevel); len(warnings) > 0 {
				t.Errorf("%s warned: %q", m.Addr(), warnings)
			}
		}
		if len(members[0].log.lines(logrus.DebugLevel)) == 0 {
			t.Error("memberlist's log is missing")
		}
	})
}

func TestWrongKeyIsLoggedOnceOnEachSide(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		config := agentAt("10.0.0.2", founderIP)
		config.Secret = otherSecret
		founder, stranger := n.start(managerAt(founderIP)), n.start(config)
		advance(quietTime - time.Second)

		must(t, founder.sees(founder))
		must(t, stranger.sees(stranger))
		must(t, founder.log.warnedOnce("another gossip key"))
		must(t, stranger.log.warnedOnce("10.0.0.1:7950", "another gossip key", "shoal token"))
	})
}

func TestForgedMemberIsNeverAdmitted(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		members := n.cluster(2)
		// It holds the secret, and shows a member's card at its own address.
		forged := members[1].self
		forged.addr = netip.MustParseAddrPort("10.0.0.66:7950")
		config := baseConfig(secret)
		config.Name, config.Delegate = forged.name(), fixedMeta(forged.meta)
		config.AdvertiseAddr, config.AdvertisePort = forged.addr.Addr().String(), DefaultGossipPort
		config.Transport, _ = openTransport(t, n.listen, forged.addr.Addr(), DefaultGossipPort)
		config.LogOutput = newLogbook().Out
		forger, err := memberlist.Create(config)
		must(t, err)
		defer func() { must(t, forger.Shutdown()) }()
		must(t, exchange(forger, members[0].self.addr))

		steady(t, time.Minute, members...)
		must(t, members[0].log.warnedOnce("10.0.0.66:7950", "signature"))
		members[1].stop()
		within(t, time.Second, together(members[0]))
	})
}
