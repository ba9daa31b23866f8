package integration

import (
	"archive/tar"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

var sequenceSeeds = flag.Int("sequences", 7, "how many seeds TestClusterAnswersAsOneEngine runs")

const (
	// A sequence has several rounds, as things get ever more tied to each other until they are removed.
	sequenceRounds = 3
	roundSteps     = 22
	// opening is how many steps of a round mostly create containers.
	opening = 7
)

// TestClusterAnswersAsOneEngine sends the same random calls to one engine and to a cluster. To repeat a seed:
//
//	go test ./integration -run 'ClusterAnswersAsOneEngine/seeds/^123$' -sequences 124
func TestClusterAnswersAsOneEngine(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	seen, ran := map[string]int{}, 0
	t.Run("seeds", func(t *testing.T) {
		for seed := range *sequenceSeeds {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				t.Parallel()
				s := newSequence(t, seed)
				for range sequenceRounds {
					s.round()
				}
				mu.Lock()
				defer mu.Unlock()
				ran++
				for what, count := range s.seen {
					seen[what] += count
				}
			})
		}
	})
	t.Log(seen)
	for _, what := range []string{"moved for create", "moved for start", "moved for connect", "held apart"} {
		if ran == *sequenceSeeds && seen[what] < ran/4 {
			t.Errorf("%q happened only %d times in %d sequences, which proves too little", what, seen[what], ran)
		}
	}
}

// A side is the one engine or the cluster.
type side struct {
	*rig.Client
	// aliases numbers the IDs of containers and of anonymous volumes in the order in which they first appear.
	aliases map[string]string
}

var anyID = regexp.MustCompile(`[0-9a-f]{64}`)

func (s side) alias(text string) string {
	return anyID.ReplaceAllStringFunc(text, func(id string) string {
		if s.aliases[id] == "" {
			s.aliases[id] = fmt.Sprint("#", len(s.aliases))
		}
		return s.aliases[id]
	})
}

// lists returns what docker ps, volume ls and network ls show.
func (s side) lists() (lines []string) {
	for _, c := range s.List() {
		mounts := map[string]string{}
		for _, m := range c.Mounts {
			mounts[m.Destination] = fmt.Sprint(m.Name, " ", m.RW)
		}
		lines = append(lines, s.alias(fmt.Sprintln(c.ID, slices.Sorted(slices.Values(c.Names)), c.State, mounts,
			slices.Sorted(maps.Keys(c.NetworkSettings.Networks)))))
	}
	volumes := strings.Fields(s.alias(words(s.Call("GET /volumes").Is(200).Get("Volumes.#.Name"))))
	networks := slices.DeleteFunc(strings.Fields(words(s.Call("GET /networks").Is(200).Get("#.Name"))),
		func(name string) bool { return !strings.Contains(name, "net") })
	slices.Sort(volumes)
	slices.Sort(networks)
	return append(lines, fmt.Sprint(volumes), fmt.Sprint(networks))
}

// contents returns a container's state, settings, logs and files.
func (s side) contents(name string) []string {
	inspected := s.Inspect(name)
	lines := []string{
		s.alias(inspected.Get("[Id,Name,State.Status,State.ExitCode,Config.Cmd,HostConfig.Binds,HostConfig.VolumesFrom]")),
		fmt.Sprint(slices.Sorted(slices.Values(strings.Fields(words(inspected.Get("HostConfig.Links")))))),
		fmt.Sprint(slices.Sorted(slices.Values(strings.Fields(words(inspected.Get("NetworkSettings.Networks|@keys")))))),
		fmt.Sprint("its ID is its host name: ", strings.HasPrefix(inspected.Get("Id"), inspected.Get("Config.Hostname"))),
		s.Call("GET /containers/%s/logs?stdout=1", inspected.Get("Id")).Is(200).Stdout(),
	}
	for _, folder := range foldersOf(inspected) {
		answer := s.Call("GET /containers/%s/archive?path=%s/note", name, folder)
		archive := tar.NewReader(strings.NewReader(answer.Body))
		_, _ = archive.Next() // Without the file, the status tells.
		note, _ := io.ReadAll(archive)
		lines = append(lines, fmt.Sprintf("%s: %d %s", folder, answer.Status, note))
	}
	return lines
}

// foldersOf returns one folder of a container's own, and those of its volumes.
func foldersOf(inspected rig.Answer) []string {
	return slices.Sorted(slices.Values(strings.Fields("/own " + words(inspected.Get("Mounts.#.Destination")))))
}

// A sequence is the calls of one seed.
type sequence struct {
	t            *testing.T
	random       *rand.Rand
	engine       *rig.Engine
	nodes        *rig.Cluster
	one, cluster side
	calls        []string
	seen         map[string]int
}

func newSequence(t *testing.T, seed int) *sequence {
	s := &sequence{
		t: t, random: rand.New(rand.NewPCG(uint64(seed), 0)), seen: map[string]int{},
		engine: rig.NewEngine(t, simengine.Options{}), nodes: rig.NewGossipCluster(t, 3),
	}
	s.one, s.cluster = side{s.engine.Direct(), map[string]string{}}, side{s.nodes.Client, map[string]string{}}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("the calls:\n" + strings.Join(s.calls, "\n"))
		}
	})
	return s
}

func (s *sequence) chance(percent int) bool { return s.random.IntN(100) < percent }

func (s *sequence) pick(from ...string) string { return from[s.random.IntN(len(from))] }

func (s *sequence) volume() string { return s.pick("vol0", "vol1", "vol2", "vol3", "vol4") }

func (s *sequence) network() string { return s.pick("net0", "net1", "net2") }

func (s *sequence) containers() (names []string) {
	for _, c := range s.engine.Containers() {
		names = append(names, c.Name)
	}
	return names
}

func (s *sequence) round() {
	for step := range roundSteps {
		switch roll, existing := s.random.IntN(100), s.containers(); {
		case step == opening: // The first containers are older than their networks, and so meet only at their starts.
			s.call("network", nil, `POST /networks/create {"Name":"net0"}`)
			s.call("network", nil, `POST /networks/create {"Name":"net1"}`)
			for _, name := range existing[:len(existing)*2/3] {
				s.start(name)
			}
		case step < opening && roll < 85 || len(existing) == 0 || roll < 18:
			s.create(existing)
		case roll < 22:
			s.call("network", nil, `POST /networks/create {"Name":%q}`, s.network())
		case roll < 24:
			s.call("remove", nil, "DELETE /volumes/%s", s.volume())
		default:
			s.change(s.pick(existing...))
		}
	}
	s.compareContents()
	for _, name := range s.containers() {
		s.call("remove", nil, "DELETE /containers/%s?force=1&v=1", name)
	}
	for _, name := range []string{"net0", "net1", "net2"} {
		s.call("remove", nil, "DELETE /networks/%s", name)
	}
	await.Equal(s.t, "what the nodes hold", fmt.Sprint([]int{0, 0, 0}, len(s.engine.Volumes())), func() string {
		return fmt.Sprint(s.nodes.Holdings(), sum(s.nodes.Engines, func(e *rig.Engine) int { return len(e.Volumes()) }))
	})
}

func (s *sequence) create(existing []string) {
	name := fmt.Sprint("c", len(s.calls))
	if len(existing) > 0 && s.chance(5) {
		name = s.pick(existing...)
	}
	line, needs := fmt.Sprintf("--name %s -e constraint:node==~%s", name, s.pick("n1", "n2", "n3")), []string{}
	for _, percent := range []int{45, 25} {
		if volume := s.volume(); s.chance(percent) && !slices.Contains(needs, volume) {
			line, needs = line+fmt.Sprintf(" -v %s:/%[1]s", volume), append(needs, volume)
		}
	}
	if s.chance(20) {
		line += " -v /anonymous-" + name
	}
	if network := s.network(); s.chance(55) {
		line, needs = line+" --network "+network, append(needs, network)
	} else if len(existing) > 0 && s.chance(30) {
		other := s.pick(existing...)
		line, needs = line+" --link "+other+":linked", append(needs, other)
	}
	if len(existing) > 0 && s.chance(15) {
		other := s.pick(existing...)
		line, needs = line+" --volumes-from "+other, append(needs, other)
	}
	if s.chance(30) {
		line += fmt.Sprintf(" busybox sh -c 'echo %s; exit %d'", name, s.random.IntN(4))
	}
	s.do("create", needs, "create "+line, func(c *rig.Client) rig.Answer { return c.TryCreate("%s", line) })
}

func (s *sequence) change(name string) {
	switch roll, network := s.random.IntN(100), s.network(); {
	case roll < 42:
		s.start(name)
	case roll < 49:
		s.call("stop", nil, "POST /containers/%s/stop?t=0", name)
	case roll < 72:
		s.call("connect", []string{name, network}, `POST /networks/%s/connect {"Container":%q}`, network, name)
	case roll < 77:
		s.call("disconnect", nil, `POST /networks/%s/disconnect {"Container":%q}`, network, name)
	case roll < 93:
		file, note := s.pick(foldersOf(s.one.Inspect(name))...)+"/note", fmt.Sprint("call ", len(s.calls))
		s.calls = append(s.calls, "copy to "+name+":"+file)
		s.one.WriteFile(name, file, note)
		s.cluster.WriteFile(name, file, note)
	default:
		s.call("remove", nil, "DELETE /containers/%s?force=%t&v=%t", name, s.chance(70), s.chance(50))
	}
}

// start waits for a container that ends by itself, and has any other print a line.
func (s *sequence) start(name string) {
	line, ends := fmt.Sprintln("call", len(s.calls)), s.one.Inspect(name).Get("Config.Cmd.0") == "sh"
	s.do("start", []string{name}, "start "+name, func(c *rig.Client) rig.Answer {
		switch answer := c.Call("POST /containers/%s/start", name); {
		case answer.Status != 204:
			return answer
		case ends:
			return c.Call("POST /containers/%s/wait", name)
		case c == s.one.Client:
			rig.Check(s.t, s.engine.Print(name, line))
			return answer
		default:
			rig.Check(s.t, s.runningOn()[name].Print(name, line))
			return answer
		}
	})
}

func (s *sequence) call(kind string, needs []string, format string, args ...any) {
	s.do(kind, needs, fmt.Sprintf(format, args...), func(c *rig.Client) rig.Answer { return c.Call(format, args...) })
}

var namedAsRunning = regexp.MustCompile(`containers? (c\d+(?:, c\d+)*)(?: and \d+ more)? runs? on node`)

// do makes a call that needs some things on one node. The engine is spared it if the cluster has the right to refuse.
func (s *sequence) do(kind string, needs []string, text string, call func(*rig.Client) rig.Answer) {
	s.t.Helper()
	moves := movesOf(s.nodes)
	got := call(s.cluster.Client)
	s.calls = append(s.calls, fmt.Sprintf("%s: %d %s", text, got.Status, got.Get("message")))
	moved := movesOf(s.nodes) > moves
	var holders []string
	if got.Status >= 400 {
		holders = s.heldApartBy(needs)
	}
	if named := namedAsRunning.FindAllStringSubmatch(got.Get("message"), -1); len(holders) > 0 && len(named) > 0 {
		for _, match := range named {
			for name := range strings.SplitSeq(match[1], ", ") {
				s.agree("whether "+name+" is a holder", true, slices.Contains(holders, name))
			}
		}
		s.agree("a refused call has moved things", false, moved)
		s.seen["held apart"]++
	} else {
		want := call(s.one.Client)
		s.agree("the status, where one engine says "+want.Body, want.Status, got.Status)
		s.agree("the answer", s.one.alias(want.Get("[Id,StatusCode]")), s.cluster.alias(got.Get("[Id,StatusCode]")))
	}
	s.agree("the lists", s.one.lists(), s.cluster.lists())
	if moved {
		s.seen["moved for "+kind]++
		s.compareContents()
	}
}

func (s *sequence) compareContents() {
	s.t.Helper()
	for _, name := range s.containers() {
		s.agree("container "+name, s.one.contents(name), s.cluster.contents(name))
	}
}

func (s *sequence) agree(what string, want, got any) {
	s.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		s.t.Fatalf("after %s\n%s (-one engine +cluster):\n%s", s.calls[len(s.calls)-1], what, diff)
	}
}

// runningOn returns the node of each running container, by the nodes' own account.
func (s *sequence) runningOn() map[string]*rig.Engine {
	on := map[string]*rig.Engine{}
	for _, e := range s.nodes.Engines {
		for _, c := range e.Containers() {
			if c.State == "running" {
				on[c.Name] = e
			}
		}
	}
	return on
}

// heldApartBy is the model. It returns the running containers that are tied to the things, if those run on several
// nodes. It learns of the ties from the one engine, and asks the manager nothing.
func (s *sequence) heldApartBy(things []string) (holders []string) {
	ties, networks := map[string][]string{}, s.engine.Networks()
	tie := func(a, b string) { ties[a], ties[b] = append(ties[a], b), append(ties[b], a) }
	for _, c := range gjson.Parse(s.one.Call("GET /containers/json?all=1").Is(200).Body).Array() {
		var name string
		var linkedFrom []string
		for _, each := range c.Get("Names").Array() { // A link gives its target the name /OWNER/ALIAS.
			if owner, _, isLink := strings.Cut(each.Str[1:], "/"); isLink {
				linkedFrom = append(linkedFrom, owner)
			} else {
				name = owner
			}
		}
		for _, other := range append(linkedFrom, strings.Fields(words(c.Get("Mounts.#.Name").Raw))...) {
			tie(name, other)
		}
		for network := range c.Get("NetworkSettings.Networks").Map() {
			if network != "bridge" && slices.Contains(networks, network) {
				tie(name, network)
			}
		}
	}
	running, nodes, reached := s.runningOn(), map[*rig.Engine]bool{}, map[string]bool{}
	for queue := slices.Clone(things); len(queue) > 0; queue = queue[1:] {
		if thing := queue[0]; !reached[thing] {
			reached[thing], queue = true, append(queue, ties[thing]...)
			if e := running[thing]; e != nil {
				holders, nodes[e] = append(holders, thing), true
			}
		}
	}
	if len(nodes) < 2 {
		return nil
	}
	return holders
}
