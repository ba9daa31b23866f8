package store

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"github.com/sirupsen/logrus"
)

const (
	// batchSize is how many waiting writes may share one sync of the disk.
	batchSize = 512

	// peerTimeout bounds one exchange with another manager, and peerConns those kept open to each.
	peerTimeout = 3 * time.Second
	peerConns   = 3
)

// Peering connects a store to those of other managers. The zero value is for a manager
// that can have none.
type Peering struct {
	// Network takes a manager's ID for its address, so that the log never holds a stale one.
	Network raft.StreamLayer
	// Join makes an empty store wait to be added to a cluster, and not found one.
	Join bool
}

// replica is this manager's copy of the Raft log.
type replica struct {
	id      raft.ServerID
	dir     string
	raft    *raft.Raft
	machine *machine
	disk    *disk
	network raft.StreamLayer // may be nil

	outlived  *raft.Observer
	contacts  contacts
	freshness freshness
	admitted  atomic.Bool   // unset while a newcomer must not answer the others
	started   chan struct{} // closed once raft is set, which may be after its first calls to us
	stopping  chan struct{}
	relaying  sync.WaitGroup
}

func raftConfig(serverID string, log logrus.FieldLogger) *raft.Config {
	config := raft.DefaultConfig()
	config.LocalID = raft.ServerID(serverID)
	config.MaxAppendEntries = batchSize
	config.LeaderLeaseTimeout = config.HeartbeatTimeout // at the default, two lost packets depose a leader
	config.ShutdownOnRemove = false                     // Raft may never answer a call that its shutdown overtakes
	config.Logger = newRaftLogger(log)
	return config
}

func alone(id raft.ServerID) raft.Configuration {
	return raft.Configuration{Servers: []raft.Server{{ID: id, Address: raft.ServerAddress(id)}}}
}

func startReplica(dir string, db database, known *preview, config *raft.Config, peering Peering, m *machine, log logrus.FieldLogger) (*replica, error) {
	r := &replica{id: config.LocalID, dir: dir, machine: m, network: peering.Network, started: make(chan struct{}), stopping: make(chan struct{})}
	defer close(r.started)
	r.disk = newDisk(db, func() bool { <-r.started; return r.isSoleVoter() }, log)
	newcomer, err := isNewcomer(db)
	r.disk.newcomer.Store(newcomer)
	r.admitted.Store(!newcomer)
	if err == nil {
		err = r.startRaft(config, known)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	r.outlived = outlivedNoter(db)
	r.raft.RegisterObserver(r.outlived)
	return r, nil
}

func (r *replica) startRaft(config *raft.Config, known *preview) error {
	snapshots, err := openSnapshots(r.dir, config.Logger)
	if err != nil {
		return err
	}
	if r.network == nil {
		_, transport := raft.NewInmemTransport(raft.ServerAddress(config.LocalID))
		r.raft, err = raft.NewRaft(config, r.machine, r.disk, r.disk, snapshots, transport)
		return err
	}
	network := raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: guardedNetwork{r.network, &r.admitted}, MaxPool: peerConns, Timeout: peerTimeout, Logger: config.Logger,
		// Raft's pipeline can deadlock when an answer is lost, and leave a manager without the log for the whole term.
		MaxRPCsInFlight: 1,
	})
	calls := make(chan raft.RPC)
	if r.raft, err = raft.NewRaft(config, r.machine, r.disk, r.disk, snapshots, watchedTransport{network, calls, &r.contacts, r.leads, r.stopping}); err != nil {
		return err
	}
	r.machine.preview.Store(known) // after Raft has restored its snapshot, and before it hears from anyone
	r.relaying.Go(func() { r.relayCalls(network.Consumer(), calls) })
	return nil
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
	return slices.DeleteFunc(slices.Clone(r.servers()), func(s raft.Server) bool { return s.Suffrage != raft.Voter || s.ID == id })
}

// isSoleVoter reports whether this replica needs nobody's agreement. A newcomer always does,
// even while it has copied no more than the entries from when it was the only manager.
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
		return fmt.Errorf("it was not made by manager %s: restore the key that belongs with it, or use another --data-dir", r.id)
	case peering.Network == nil && (len(r.servers()) > 1 || r.disk.newcomer.Load()):
		return errors.New("it belongs to a gossip cluster with several managers: start without DISCOVERY, or use another --data-dir")
	}
	return nil
}

// callElection spares a lone voter the wait for a leader that cannot exist.
// Raft looks at its heartbeat timer at once when the timeout shrinks.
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
	r.raft.DeregisterObserver(r.outlived)
	stopped := r.raft.Shutdown()
	close(r.stopping)
	r.relaying.Wait()
	if r.network != nil {
		_ = r.network.Close() // or else Raft would wait for its calls to silent peers
	}
	return errors.Join(stopped.Error(), r.disk.Close())
}
