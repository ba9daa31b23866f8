package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"time"
)

// ErrDuplicate marks an engine that is in the cluster as another node. Its mirror is emptied.
var ErrDuplicate = errors.New("the engine has joined twice")

// Identity tells engines apart, by whichever address they are reached. Clones of a machine may share the engine's ID
// and the host name, but an engine normally creates a new bridge network each time that it starts.
type Identity struct{ EngineID, Hostname, BridgeID string }

// RefreshInfo reads what the engine says of itself again.
func (e *Engine) RefreshInfo(ctx context.Context) error {
	_, err := e.readInfo(ctx, func(context.Context, *Info) error { return nil })
	return err
}

// RefreshLabels asks the owner again for the labels that the node has besides its engine's own.
func (e *Engine) RefreshLabels(ctx context.Context) error {
	was := e.extraLabels.Load()
	labels, err := e.owner.Admit(ctx)
	if err != nil || was == nil || maps.Equal(*was, labels) || !e.extraLabels.CompareAndSwap(was, &labels) {
		return err
	}
	if err = e.RefreshInfo(ctx); err != nil {
		e.extraLabels.CompareAndSwap(&labels, was) // so that the next call finds the change again
	}
	return err
}

// identify has the owner check that the engine is not in the cluster already.
func (e *Engine) identify(ctx context.Context, info *Info) error {
	call := Call{Path: "/networks/bridge", Query: url.Values{"scope": {"local"}}}
	bridge, err := Decode[struct{ ID string }](ctx, e, call)
	if err != nil && !Refused(err) { // an engine may run without a bridge
		return err
	}
	return e.owner.Identify(ctx, Identity{EngineID: info.EngineID, Hostname: info.Name, BridgeID: bridge.ID})
}

// readInfo updates the status from the engine's answer, if check accepts it. It returns the engine's time.
func (e *Engine) readInfo(ctx context.Context, check func(context.Context, *Info) error) (time.Time, error) {
	var extraLabels map[string]string
	if admitted := e.extraLabels.Load(); admitted != nil {
		extraLabels = *admitted
	}
	info, clock, err := e.Client.ReadInfo(ctx, extraLabels)
	if err != nil {
		return clock, err
	}
	if info.IP, err = resolve(ctx, e.Status().Addr); err != nil {
		return clock, err
	}
	if err := check(ctx, &info); err != nil {
		return clock, err
	}
	if info.Name, err = e.owner.Name(ctx, info.Name); err != nil {
		return clock, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.status.setInfo(info)
	return clock, nil
}

// resolve returns the IP address of addr's host, an IPv4 one if there is any.
func resolve(ctx context.Context, addr string) (netip.Addr, error) {
	host, _, err := net.SplitHostPort(addr)
	if err != nil {
		return netip.Addr{}, err
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return netip.Addr{}, err
	}
	return slices.MinFunc(ips, func(a, b netip.Addr) int {
		return cmp.Compare(a.Unmap().BitLen(), b.Unmap().BitLen())
	}).Unmap(), nil
}
