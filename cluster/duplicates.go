package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

const (
	probeTimeout = 2 * time.Second
	probeLabel   = "shoal.probe"
)

// duplicates finds the members that lead to one engine, by way of two agents or two
// addresses. Only one of them may count, or else its room would be given out twice.
type duplicates struct {
	mu      sync.Mutex // also guards each member's identity and original
	members map[view.Identity][]*member
}

// enter records a member's identity. It returns the member whose engine it is known to be
// or, failing that, the others that have this identity.
func (d *duplicates) enter(m *member, identity view.Identity) (original *member, alike []*member) {
	d.mu.Lock()
	defer d.mu.Unlock()
	// The verdict outlasts a restart of the engine, after which this member may be the first to connect.
	if m.original != nil && m.original.identity.EngineID == identity.EngineID && m.original.engine.Watcher.Present() {
		return m.original, nil
	}
	d.drop(m)
	alike = slices.Clone(d.members[identity])
	m.identity, d.members[identity] = identity, append(d.members[identity], m)
	return nil, alike
}

// remove takes out a member that is a duplicate of original or, if that is nil, has left the cluster.
func (d *duplicates) remove(m, original *member) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.drop(m)
	m.original = original
}

// drop is called with d.mu held.
func (d *duplicates) drop(m *member) {
	d.members[m.identity] = slices.DeleteFunc(d.members[m.identity], func(other *member) bool { return other == m })
	if len(d.members[m.identity]) == 0 {
		delete(d.members, m.identity)
	}
	m.identity, m.original = view.Identity{}, nil
}

// Identify looks for other members that lead to the same engine. Of two that do, the later to join is rejected.
func (m *member) Identify(ctx context.Context, identity view.Identity) error {
	table := m.cluster.duplicates
	original, alike := table.enter(m, identity)
	if original != nil {
		return errDuplicate(original)
	}
	alike = slices.DeleteFunc(alike, func(other *member) bool { return !other.engine.Watcher.Present() })
	same, err := sameEngine(ctx, m.engine, alike)
	if err != nil {
		return err
	}
	for _, other := range same {
		if !precedes(m.engine.Name(), other.engine.Name()) {
			table.remove(m, other)
			return errDuplicate(other)
		}
		table.remove(other, m)
		other.engine.Watcher.GiveUp(errDuplicate(m))
	}
	return nil
}

// precedes decides between two nodes by their names, so that all managers agree, also after
// a restart. The first to join has the plain host name, a later one a suffix, and one that
// was never admitted has no name.
func precedes(a, b string) bool {
	return a != "" && (b == "" || cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) < 0)
}

func errDuplicate(original *member) error {
	status := original.engine.Status()
	return fault.Also(fmt.Errorf("this engine is in the cluster already, as node %s: let it join only once",
		cmp.Or(status.Name, status.Addr)), view.ErrDuplicate)
}

// sameEngine returns those of the others that lead to e's engine. It makes an empty volume through
// e, and looks for it through each of them: nothing that can only be read tells one engine from a
// clone of its running machine. If e does not answer, it fails, so that e is tried again.
func sameEngine(ctx context.Context, e *view.Engine, others []*member) ([]*member, error) {
	if len(others) == 0 {
		return nil, nil
	}
	// The name is like an anonymous volume's, so that the store does not record it.
	name, secret := engine.RandomID(), rand.Text()
	call := func(e *view.Engine, call engine.Call) (seen bool, err error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeTimeout)
		defer cancel()
		volume, err := engine.Decode[struct{ Labels map[string]string }](ctx, e, call)
		return err == nil && volume.Labels[probeLabel] == secret, err
	}
	request := rawjson.Encode(struct {
		Name   string
		Labels map[string]string
	}{name, map[string]string{probeLabel: secret}})
	// If the volume cannot be removed, the next prune takes it.
	defer func() { _, _ = call(e, engine.Call{Method: http.MethodDelete, Path: "/volumes/" + name}) }()
	_, err := call(e, engine.Call{Method: http.MethodPost, Path: "/volumes/create"}.WithJSON(request))
	if err != nil && !engine.Refused(err) {
		return nil, errors.New("cannot check that it has not joined twice, as it does not answer when asked to make a volume")
	}
	same, _ := fanout.Map(others, view.Concurrency, func(other *member) (*member, error) {
		if seen, _ := call(other.engine, engine.Call{Path: "/volumes/" + name}); seen {
			return other, nil
		}
		return nil, nil // One that is down is identified again when it returns.
	})
	return slices.DeleteFunc(same, func(other *member) bool { return other == nil }), nil
}
