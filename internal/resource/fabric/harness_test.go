package fabric

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/docker/docker/api/types/swarm"
	"github.com/docker/docker/api/types/system"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/sirupsen/logrus/hooks/test"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/enginetest"
	"github.com/shoal-cluster/shoal/internal/view"
)

// rig is a fabric over simulated engines, to which it adds swarm mode. A swarm's ID, which is
// also its token, is the name of its founder. A node's ID there is NAME@SWARM.
type rig struct {
	*Fabric
	t *testing.T

	mu     sync.Mutex
	in     map[string]string     // the swarm that each engine believes it is in
	nodes  map[string]swarm.Node // of all swarms
	labels map[string]map[string]string
	down   map[string]bool
	// liveRestore has the engines that refuse swarm mode.
	liveRestore map[string]bool
	// unheard has the engines that have yet to report to a new leader.
	unheard map[string]bool
	// stuck has the engines whose roles stay as they are, taken or not, whatever their roles.
	stuck map[string]bool
	// stalePeers has, by swarm, the managers that its engines remember besides the present ones.
	stalePeers map[string][]swarm.Peer
	// failing has the calls, as "NAME PATH", that are refused.
	failing map[string]bool
	// lostAnswers has those that are carried out, but whose answers are lost.
	lostAnswers map[string]bool
	// sealed has the engines whose swarms are locked, and pretenders the workers that answer as managers.
	sealed, pretenders map[string]bool
	// succession has, by name, the manager that leads once that one is demoted, and elected those that do, by swarm.
	succession, elected map[string]string
	steps               []string
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	log, _ := test.NewNullLogger()
	shared, err := store.Open(t.Context(), t.TempDir(), "manager", log)
	must(t, err)
	t.Cleanup(func() { must(t, shared.Close()) })
	return &rig{
		Fabric: New(&view.Roster{}, shared, log), t: t, in: map[string]string{}, nodes: map[string]swarm.Node{},
		labels: map[string]map[string]string{}, down: map[string]bool{}, liveRestore: map[string]bool{},
	}
}

// formed returns a fabric that has converged on nodes which were admitted in this order.
func formed(t *testing.T, names ...string) *rig {
	r := newRig(t)
	r.admit(names...)
	r.converge()
	return r
}

func (r *rig) admit(names ...string) {
	for _, name := range names {
		n := enginetest.New(r.t, name)
		n.Handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { r.serve(name, n.Sim, w, req) })
		r.members.engines.Add(n.Watch().Engine)
		_, err := r.members.store.Nodes.Register(r.t.Context(), store.Node{ID: n.Engine.ID, Name: name})
		must(r.t, err)
	}
}

func (r *rig) engine(name string) *view.Engine { return r.members.engines.Named(name) }

func (r *rig) promote(name string, promoted bool) {
	settings := r.members.store.Nodes.Settings(r.engine(name).ID)
	settings.Promoted = promoted
	must(r.t, r.members.store.Nodes.PutSettings(r.t.Context(), settings))
}

func (r *rig) remove(name string) {
	e := r.engine(name)
	must(r.t, r.members.store.Nodes.Remove(r.t.Context(), e.ID))
	r.members.engines.Remove(e)
}

func (r *rig) cut(name string) {
	r.locked(func() { r.down[name] = true })
	r.engine(name).Watcher.GiveUp(errors.New("cut off"))
}

// outlastElection stands for the time that passes after the loss of a leader that has no successor.
func (r *rig) outlastElection() { r.election.setLeader(nil) }

func (r *rig) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

// enter puts an engine into a swarm. The caller holds r.mu, or has admitted no engine yet.
func (r *rig) enter(name, swarmID string, role swarm.NodeRole) {
	r.in[name] = swarmID
	n := swarm.Node{ID: name + "@" + swarmID, Spec: swarm.NodeSpec{Role: role}}
	n.Description.Hostname = name
	r.nodes[n.ID] = n
}

// converge runs rounds until one has nothing to do, and returns the changes made to swarms.
func (r *rig) converge() []string {
	r.t.Helper()
	await.NoError(r.t, func() error {
		changed, err := r.round(r.t.Context())
		r.joiner.goroutines.Wait()
		if changed {
			return errors.Join(errors.New("the fabric is still changing"), err)
		}
		return err
	})
	return r.takeSteps()
}

func (r *rig) managers() (names []string) {
	for _, e := range r.members.engines.All() {
		if r.Describe(e) == "manager" {
			names = append(names, e.Name())
		}
	}
	return names
}

func (r *rig) sits(n swarm.Node) bool {
	if voting, stuck := r.stuck[n.Description.Hostname]; stuck {
		return voting
	}
	return n.Spec.Role == swarm.NodeRoleManager
}

// restart stands for a new primary, which knows only the store.
func (r *rig) restart() { r.Fabric = New(r.members.engines, r.members.store, r.members.log) }

// expectStalled runs a round that must change no swarm, and say why.
func (r *rig) expectStalled(reason string) {
	r.t.Helper()
	if _, err := r.round(r.t.Context()); err == nil || !strings.Contains(err.Error(), reason) {
		r.t.Errorf("a round should fail for %q, and gave: %v", reason, err)
	}
	r.joiner.goroutines.Wait()
	expect(r.t, "steps", r.takeSteps())
}

// rounds runs that many rounds, and returns their steps.
func (r *rig) rounds(count int) []string {
	r.t.Helper()
	for range count {
		_, err := r.round(r.t.Context())
		must(r.t, err)
	}
	return r.takeSteps()
}

func (r *rig) takeSteps() (steps []string) {
	r.locked(func() { steps, r.steps = r.steps, nil })
	return steps
}

// listed returns a swarm's nodes, and whether it has a quorum.
func (r *rig) listed(swarmID string) (nodes []swarm.Node, quorum bool) {
	votes := 0
	for _, n := range r.nodes {
		name, of, _ := strings.Cut(n.ID, "@")
		if of != swarmID {
			continue
		}
		state, reachability, vote := swarm.NodeStateReady, swarm.ReachabilityReachable, 1
		if r.down[name] || r.sealed[name] || r.in[name] != swarmID {
			state, reachability, vote = swarm.NodeStateDown, swarm.ReachabilityUnreachable, -1
		}
		if r.unheard[name] {
			state = swarm.NodeStateUnknown
		}
		if n.Status.State = state; r.sits(n) {
			leads := name == r.leaderOf(swarmID) && vote > 0
			n.ManagerStatus = &swarm.ManagerStatus{Reachability: reachability, Addr: name + ":2377", Leader: leads}
			votes += vote
		}
		nodes = append(nodes, n)
	}
	return nodes, votes > 0
}

func (r *rig) leaderOf(swarmID string) string {
	if successor, has := r.elected[swarmID]; has {
		return successor
	}
	return swarmID
}

var versionPrefix = regexp.MustCompile(`^/v[0-9.]+`)

func (r *rig) serve(name string, sim http.Handler, w http.ResponseWriter, req *http.Request) {
	path := versionPrefix.ReplaceAllString(req.URL.Path, "")
	r.mu.Lock()
	if !r.down[name] && path != "/info" && !strings.HasPrefix(path, "/swarm") && !strings.HasPrefix(path, "/nodes") {
		r.mu.Unlock()
		sim.ServeHTTP(w, req)
		return
	}
	defer r.mu.Unlock()
	swarmID := r.in[name]
	nodes, quorum := r.listed(swarmID)
	manages := r.nodes[name+"@"+swarmID].Spec.Role == swarm.NodeRoleManager
	if r.pretenders[name] {
		manages, quorum = true, true
	}
	if r.lostAnswers[name+" "+path] {
		w = httptest.NewRecorder()
		defer panic(http.ErrAbortHandler)
	}
	target := r.nodes[strings.TrimSuffix(strings.TrimPrefix(path, "/nodes/"), "/update")]
	in, out := json.NewDecoder(req.Body), json.NewEncoder(w)
	var err error
	switch {
	case r.down[name], r.failing[name+" "+path]:
		http.Error(w, "cut off", http.StatusBadGateway)
	case path == "/info":
		var info system.Info
		answer := httptest.NewRecorder()
		sim.ServeHTTP(answer, req)
		must(r.t, json.Unmarshal(answer.Body.Bytes(), &info))
		if swarmID != "" {
			info.Swarm = swarm.Info{
				NodeID: name + "@" + swarmID, LocalNodeState: swarm.LocalNodeStateActive, ControlAvailable: manages,
				RemoteManagers: slices.Clone(r.stalePeers[swarmID]),
			}
			for _, n := range nodes {
				if n.ManagerStatus != nil {
					info.Swarm.RemoteManagers = append(info.Swarm.RemoteManagers, swarm.Peer{NodeID: n.ID, Addr: n.ManagerStatus.Addr})
				}
			}
		}
		if r.sealed[name] {
			info.Swarm = swarm.Info{LocalNodeState: swarm.LocalNodeStateLocked}
		}
		_ = out.Encode(info)
	case r.liveRestore[name]:
		http.Error(w, "--live-restore daemon configuration is incompatible with swarm mode", http.StatusInternalServerError)
	case path == "/swarm/init":
		var request swarm.InitRequest
		if err = in.Decode(&request); request.ForceNewCluster {
			for _, n := range nodes {
				n.Spec.Role, n.ManagerStatus = swarm.NodeRoleWorker, nil
				r.nodes[n.ID] = n
			}
			r.enter(name, swarmID, swarm.NodeRoleManager)
			r.steps = append(r.steps, "rebuild "+name)
			break
		}
		r.enter(name, name, swarm.NodeRoleManager)
		r.labels[name], r.steps = maps.Clone(request.Spec.Labels), append(r.steps, "init "+name)
	case path == "/swarm/join":
		var request swarm.JoinRequest
		if err = in.Decode(&request); swarmID != "" {
			http.Error(w, "This node is already part of a swarm", http.StatusServiceUnavailable)
			break
		}
		r.enter(name, request.JoinToken, swarm.NodeRoleWorker)
		r.steps = append(r.steps, "join "+name)
	case path == "/swarm/leave":
		r.in[name], r.steps = "", append(r.steps, "leave "+name)
	case !manages || !quorum || r.sealed[name]:
		http.Error(w, "no leader here", http.StatusServiceUnavailable)
	case path == "/swarm":
		described := swarm.Swarm{JoinTokens: swarm.JoinTokens{Worker: swarmID}}
		described.ID, described.Spec.Labels = swarmID, r.labels[swarmID]
		_ = out.Encode(described)
	case path == "/nodes":
		_ = out.Encode(nodes)
	case req.Method == http.MethodDelete:
		delete(r.nodes, target.ID)
		r.steps = append(r.steps, "remove "+target.Description.Hostname)
	default:
		err = in.Decode(&target.Spec)
		successor := r.succession[target.Description.Hostname]
		if successor != "" && target.Spec.Role == swarm.NodeRoleWorker {
			r.elected = map[string]string{swarmID: successor}
		}
		r.nodes[target.ID], r.steps = target, append(r.steps, string(target.Spec.Role)+" "+target.Description.Hostname)
	}
	if err != nil {
		r.t.Errorf("%s on %s: %v", path, name, err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func sorted(items []string) []string { return slices.Sorted(slices.Values(items)) }

func (r *rig) expectOutside(name, reason string) {
	r.t.Helper()
	if e := r.engine(name); r.Carries(e) || !strings.Contains(r.Describe(e), reason) {
		r.t.Errorf("%s should be outside the fabric for %q, and is: %s", name, reason, r.Describe(e))
	}
}
