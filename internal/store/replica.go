package store

import (
	"errors"
	"fmt"
	"slices"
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
	raft    *raft.Raft
	disk    *disk
	network raft.StreamLayer // may be nil

	revoked  map[string]bool // the grants that the log revoked at the start
	contacts contacts
	started  chan struct{} // closed once raft is set, which may be after its first calls to us
	stopping chan struct{}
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

func startReplica(dir string, db database, config *raft.Config, peering Peering, fsm raft.FSM, log logrus.FieldLogger) (_ *replica, err error) {
	r := &replica{id: config.LocalID, network: peering.Network, started: make(chan struct{}), stopping: make(chan struct{})}
	defer close(r.started)
	r.disk = newDisk(db, func() bool { <-r.started; return r.isSoleVoter() }, log)
	if r.revoked, err = revocationsIn(db); err == nil {
		r.raft, err = r.startRaft(config, peering, fsm, dir)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return r, nil
}

func (r *replica) startRaft(config *raft.Config, peering Peering, fsm raft.FSM, dir string) (*raft.Raft, error) {
	snapshots, err := openSnapshots(dir, config.Logger)
	if err != nil {
		return nil, err
	}
	var transport raft.Transport
	if peering.Network == nil {
		_, transport = raft.NewInmemTransport(raft.ServerAddress(config.LocalID))
	} else {
		network := raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
			Stream: peering.Network, MaxPool: peerConns, Timeout: peerTimeout, Logger: config.Logger,
			// Raft's pipeline can deadlock when an answer is lost, and leave a manager without the log for the whole term.
			MaxRPCsInFlight: 1,
		})
		transport = watchedTransport{network, &r.contacts, r.leads, r.stopping}
	}
	return raft.NewRaft(config, fsm, r.disk, r.disk, snapshots, transport)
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

// isSoleVoter reports whether this replica needs nobody's agreement.
func (r *replica) isSoleVoter() bool {
	servers := r.servers()
	return len(servers) > 0 && !slices.ContainsFunc(servers, func(s raft.Server) bool { return (s.Suffrage == raft.Voter) != (s.ID == r.id) })
}

// check fails if the log is not one that this manager can take part in.
func (r *replica) check(peering Peering) error {
	_, belongs := r.server(string(r.id))
	switch {
	case !belongs && !peering.Join:
		return fmt.Errorf("it was not made by manager %s: restore the key that belongs with it, or use another --data-dir", r.id)
	case peering.Network == nil && len(r.servers()) > 1:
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
	if !r.isSoleVoter() {
		// If it starts again without a quorum, a snapshot is all of the log that it may trust.
		_ = r.raft.Snapshot().Error()
	}
	stopped := r.raft.Shutdown()
	close(r.stopping)
	if r.network != nil {
		_ = r.network.Close() // or else Raft would wait for its calls to silent peers
	}
	return errors.Join(stopped.Error(), r.disk.Close())
}
