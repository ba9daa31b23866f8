package chaos

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// calm is how long a cluster must stay in order to count as at rest.
	calm = 3 * time.Second
	// timeout is how long it has to get there. It is as long as between full readings of an engine.
	timeout = time.Minute
)

// Config describes a run.
type Config struct {
	// Binary is the path of shoal.
	Binary string
	// Simulated has simulated engines stand in for [RealEngines]. All else is real.
	Simulated bool
	Seed      uint64
	// Duration is how long the clients and the nemesis work.
	Duration time.Duration
	// Logf is told of each fault.
	Logf func(format string, args ...any)
}

// A Run is a cluster under test, and its history.
type Run struct {
	config  Config
	cluster cluster
	record  recorder

	dismiss   context.CancelFunc
	witnesses sync.WaitGroup
}

// Begin starts a cluster, which lasts until [Run.Close].
func Begin(ctx context.Context, config Config) (*Run, error) {
	r := &Run{config: config, record: recorder{began: time.Now()}}
	var watching context.Context
	watching, r.dismiss = context.WithCancel(context.WithoutCancel(ctx))
	if err := r.cluster.start(ctx, config); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	for _, n := range r.cluster.nodes {
		r.witnesses.Go(func() { n.witness(watching, &r.record) })
	}
	return r, nil
}

// Close ends the cluster, and removes its files.
func (r *Run) Close() error {
	r.dismiss()
	r.witnesses.Wait()
	return r.cluster.close()
}

// user returns the nth client, whose dice are none of the lanes'.
func (r *Run) user(n int) user {
	return user{&r.cluster, &r.record, newDice(r.config.Seed, uint64(len(lanes)+n))}
}

// Storm waits for the cluster to form, and sets the clients and the nemesis on it. When it
// returns, every fault has been mended.
func (r *Run) Storm(ctx context.Context) error {
	if violations, err := r.awaitRest(ctx, 0); err != nil || len(violations) > 0 {
		return errors.Join(fmt.Errorf("the cluster did not form: %v", violations), err)
	}
	if err := r.user(clientCount).moveIn(ctx); err != nil {
		return err
	}
	var clients sync.WaitGroup
	defer clients.Wait()
	storm, cancel := context.WithTimeout(ctx, r.config.Duration)
	defer cancel()
	for n := range clientCount {
		clients.Go(func() { r.user(n).work(ctx, storm) })
	}
	n := nemesis{cluster: &r.cluster, record: &r.record, logf: r.config.Logf}
	if err := n.run(ctx, plan(r.config.Seed, r.config.Duration)); err != nil {
		return err
	}
	<-storm.Done()
	return ctx.Err()
}

// Check judges the cluster as it is at this moment.
func (r *Run) Check(ctx context.Context) ([]Violation, error) {
	state, err := r.cluster.observe(ctx)
	if err != nil {
		return nil, err
	}
	return Check(r.record.snapshot(), state), nil
}

// AwaitRest waits for the cluster to come to rest. If it does not, it returns what is wrong.
func (r *Run) AwaitRest(ctx context.Context) ([]Violation, error) { return r.awaitRest(ctx, calm) }

func (r *Run) awaitRest(ctx context.Context, calm time.Duration) ([]Violation, error) {
	began := time.Now()
	for troubled := began; pace.Pause(ctx, 500*time.Millisecond); {
		violations, err := r.Check(ctx)
		switch inOrder := err == nil && len(violations) == 0; {
		case inOrder && time.Since(troubled) > calm, !inOrder && time.Since(began) > timeout:
			return violations, err
		case !inOrder:
			troubled = time.Now()
		}
	}
	return nil, ctx.Err()
}

// Clear removes every container through the managers, leftovers too. After it, a cluster that
// is in order has nothing reserved.
func (r *Run) Clear(ctx context.Context) error {
	state, err := r.cluster.observe(ctx)
	if err != nil {
		return err
	}
	u := r.user(clientCount)
	for _, c := range state.Containers {
		if !u.change(ctx, Remove, c.Container) {
			ops := r.record.snapshot().Ops
			return fmt.Errorf("after the last fault: %v", ops[len(ops)-1])
		}
	}
	return nil
}
