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
	// quietPeriod is how long a cluster must pass every check before it counts as at rest.
	quietPeriod = 3 * time.Second
	// restTimeout is how long it may take to come to rest. Managers read each engine in full that often.
	restTimeout = time.Minute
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

	stopRecording context.CancelFunc
	recorders     sync.WaitGroup
}

// Begin starts a cluster, which lasts until [Run.Close].
func Begin(ctx context.Context, config Config) (*Run, error) {
	r := &Run{config: config, record: recorder{began: time.Now()}}
	var watching context.Context
	watching, r.stopRecording = context.WithCancel(context.WithoutCancel(ctx))
	if err := r.cluster.start(ctx, config); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	for _, n := range r.cluster.nodes {
		r.recorders.Go(func() { n.recordEvents(watching, &r.record) })
	}
	return r, nil
}

// Close ends the cluster, and removes its files.
func (r *Run) Close() error {
	r.stopRecording()
	r.recorders.Wait()
	return r.cluster.close()
}

// user returns the nth client, whose stream of random numbers no lane uses.
func (r *Run) user(n int) user {
	return user{&r.cluster, &r.record, newRandom(r.config.Seed, uint64(len(lanes)+n))}
}

// Stress waits for the cluster to form, and then runs the clients and the nemesis. When it
// returns, every fault has been healed.
func (r *Run) Stress(ctx context.Context) error {
	if violations, err := r.awaitRest(ctx, 0); err != nil || len(violations) > 0 {
		return errors.Join(fmt.Errorf("the cluster did not form: %v", violations), err)
	}
	if err := r.user(clientCount).addResidents(ctx); err != nil {
		return err
	}
	var clients sync.WaitGroup
	defer clients.Wait()
	stress, cancel := context.WithTimeout(ctx, r.config.Duration)
	defer cancel()
	for n := range clientCount {
		clients.Go(func() { r.user(n).work(ctx, stress) })
	}
	for n := range jobClientCount {
		clients.Go(func() { r.user(clientCount+1+n).workWithJobs(ctx, stress) })
	}
	n := nemesis{cluster: &r.cluster, record: &r.record, logf: r.config.Logf}
	if err := n.run(ctx, plan(r.config.Seed, r.config.Duration)); err != nil {
		return err
	}
	<-stress.Done()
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
func (r *Run) AwaitRest(ctx context.Context) ([]Violation, error) {
	return r.awaitRest(ctx, quietPeriod)
}

func (r *Run) awaitRest(ctx context.Context, quietPeriod time.Duration) ([]Violation, error) {
	began := time.Now()
	for lastViolation := began; pace.Pause(ctx, 500*time.Millisecond); {
		violations, err := r.Check(ctx)
		switch inOrder := err == nil && len(violations) == 0; {
		case inOrder && time.Since(lastViolation) > quietPeriod, !inOrder && time.Since(began) > restTimeout:
			return violations, err
		case !inOrder:
			lastViolation = time.Now()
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
	for _, c := range state.Listed {
		if !u.change(ctx, Remove, c) {
			ops := r.record.snapshot().Ops
			return fmt.Errorf("after the last fault: %v", ops[len(ops)-1])
		}
	}
	return nil
}
