package raftlog

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

const (
	// batchSize is how many waiting writes may share one sync of the disk.
	batchSize = 512

	// peerTimeout bounds one exchange with another manager, and peerConns the connections kept open to each.
	peerTimeout = 3 * time.Second
	peerConns   = 3
)

// replica runs Raft on this manager's disk and network.
type replica struct {
	id      raft.ServerID
	dir     string
	raft    *raft.Raft
	fsm     *fsm
	disk    *disk
	network raft.StreamLayer // nil for a manager that can have no peers

	observer   *raft.Observer
	contacts   contacts
	freshness  freshness
	admitted   atomic.Bool   // unset while a newcomer must not answer the others
	started    chan struct{} // closed once the raft field is set; Raft may call back before its constructor returns
	stopping   chan struct{}
	background sync.WaitGroup // stop waits for these goroutines
}

func (c Config) raft() *raft.Config {
	config := raft.DefaultConfig()
	config.LocalID = raft.ServerID(c.ID)
	config.MaxAppendEntries = batchSize
	config.LeaderLeaseTimeout = config.HeartbeatTimeout // at the default, two lost packets depose a leader
	config.ShutdownOnRemove = false                     // a shutdown may leave calls under way unanswered
	config.Logger = newRaftLogger(c.Logger)
	return config
}

// alone returns the membership in which the configured manager is the only one.
func (c Config) alone() raft.Configuration {
	return raft.Configuration{Servers: []raft.Server{{ID: raft.ServerID(c.ID), Address: raft.ServerAddress(c.ID)}}}
}

// noNetwork returns a transport that reaches nobody.
func (c Config) noNetwork() raft.Transport {
	_, transport := raft.NewInmemTransport(raft.ServerAddress(c.ID))
	return transport
}

func startReplica(folder *Folder, db database, machine Machine, config Config) (*replica, error) {
	r := &replica{
		id: raft.ServerID(config.ID), dir: folder.dir, fsm: &fsm{machine: machine}, network: config.Network,
		started: make(chan struct{}), stopping: make(chan struct{}),
	}
	defer close(r.started)
	r.disk = newDisk(db, func() bool { <-r.started; return r.isSoleVoter() }, config.Logger)
	r.disk.newcomer.Store(folder.newcomer)
	r.admitted.Store(!folder.newcomer)

	settings := config.raft()
	snapshots, err := openSnapshots(r.dir, settings.Logger)
	if err != nil {
		return nil, err
	}
	transport, relayCalls := config.noNetwork(), func() {}
	if r.network != nil {
		network, calls := r.newTransport(settings.Logger), make(chan raft.RPC)
		transport = watchedTransport{network, calls, &r.contacts, r.leads, r.stopping}
		relayCalls = func() { r.relayCalls(network.Consumer(), calls) }
	}
	if r.raft, err = raft.NewRaft(settings, r.fsm, r.disk, r.disk, snapshots, transport); err != nil {
		return nil, err
	}
	r.fsm.beginPreview(folder.lastCommand) // after Raft has restored its snapshot, and before it hears from anyone
	r.background.Go(relayCalls)
	r.observer = raft.NewObserver(nil, false, r.observe)
	r.raft.RegisterObserver(r.observer)
	return r, nil
}

func (r *replica) newTransport(logger hclog.Logger) *raft.NetworkTransport {
	return raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: guardedNetwork{r.network, &r.admitted}, MaxPool: peerConns, Timeout: peerTimeout, Logger: logger,
		// Raft's pipeline can deadlock when an answer is lost, and leave a manager without the log for the whole term.
		MaxRPCsInFlight: 1,
	})
}

// confirmedAt returns the latest moment at which a quorum of voters is known to have
// followed this replica in the given term, or zero.
func (r *replica) confirmedAt(term uint64) time.Time {
	var moments []time.Time
	for _, server := range r.servers() {
		switch {
		case server.Suffrage != raft.Voter:
		case server.ID == r.id && r.raft.CurrentTerm() == term:
			moments = append(moments, time.Now())
		default:
			moments = append(moments, r.contacts.followedAt(server.ID, term))
		}
	}
	if len(moments) == 0 {
		return time.Time{}
	}
	slices.SortFunc(moments, time.Time.Compare)
	return moments[(len(moments)-1)/2]
}

// leads reports whether this replica still leads the given term, and the given manager is still a member.
func (r *replica) leads(term uint64, id raft.ServerID) bool {
	<-r.started
	_, known := r.server(string(id))
	return known && r.raft.State() == raft.Leader && r.raft.CurrentTerm() == term
}

// servers returns the managers, as far as this replica has heard.
func (r *replica) servers() []raft.Server { return r.raft.GetConfiguration().Configuration().Servers }

func (r *replica) server(id string) (server raft.Server, known bool) {
	servers := r.servers()
	if i := slices.IndexFunc(servers, func(s raft.Server) bool { return string(s.ID) == id }); i >= 0 {
		return servers[i], true
	}
	return server, false
}

// votersBut returns the voters other than the given one.
func (r *replica) votersBut(id raft.ServerID) []raft.Server {
	servers := slices.Clone(r.servers())
	return slices.DeleteFunc(servers, func(s raft.Server) bool { return s.Suffrage != raft.Voter || s.ID == id })
}

// isSoleVoter reports whether this replica is a quorum by itself. A newcomer never is, even while it has copied only
// the entries from a time when it was the only manager.
func (r *replica) isSoleVoter() bool {
	servers := r.servers()
	return len(servers) > 0 && !r.disk.newcomer.Load() &&
		!slices.ContainsFunc(servers, func(s raft.Server) bool { return (s.Suffrage == raft.Voter) != (s.ID == r.id) })
}

// check fails if the log is not one that this manager can take part in.
func (r *replica) check(peering Peering) error {
	_, belongs := r.server(string(r.id))
	switch {
	case !belongs && !peering.Join:
		return fmt.Errorf("it was not made by manager %s: "+
			"restore the key that belongs with it, or use another --data-dir", r.id)
	case peering.Network == nil && (len(r.servers()) > 1 || r.disk.newcomer.Load()):
		return errors.New("it belongs to a gossip cluster with several managers: " +
			"start without DISCOVERY, or use another --data-dir")
	}
	return nil
}

// callElection starts an election now, so that a sole voter does not wait for a leader that cannot exist. Raft has no
// call for that, but it fires its heartbeat timer at once when the timeout is made shorter.
func (r *replica) callElection() error {
	usual := r.raft.ReloadableConfig()
	longer := usual
	longer.HeartbeatTimeout++
	longer.ElectionTimeout++
	return errors.Join(r.raft.ReloadConfig(longer), r.raft.ReloadConfig(usual))
}

// append returns once entry is committed and applied.
func (r *replica) append(entry []byte) error {
	future := r.raft.Apply(entry, 0)
	if err := future.Error(); err != nil {
		return err
	}
	err, _ := future.Response().(error)
	return err
}

func (r *replica) stop() error {
	r.raft.DeregisterObserver(r.observer) // a shutdown also reports the primary as lost, which must not set outlivedKey
	stopped := r.raft.Shutdown()
	r.fsm.changes.Announce()
	close(r.stopping)
	r.background.Wait()
	if r.network != nil {
		_ = r.network.Close() // or else Raft would wait for its calls to silent peers
	}
	return errors.Join(stopped.Error(), r.disk.Close())
}

// outlivedKey holds the length of the log at the moment when this manager, while running, lost its primary. It is
// zero once the manager has found another.
const outlivedKey = "shoal-outlived"

// observe announces each change of the primary or of the managers, and keeps outlivedKey up to date. It is the filter
// of a raft.Observer, and passes nothing on.
func (r *replica) observe(o *raft.Observation) bool {
	switch change := o.Data.(type) {
	case raft.PeerObservation:
		r.fsm.changes.Announce()
	case raft.LeaderObservation:
		r.fsm.changes.Announce()
		var index uint64
		if change.LeaderID == "" {
			index = o.Raft.LastIndex()
		}
		if stored, _ := readNumber(r.disk.database, outlivedKey); stored != index {
			_ = r.disk.database.SetUint64([]byte(outlivedKey), index) // without it, a recovery is only more careful
		}
	}
	return false
}
