package demo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// simulatedCluster is a manager and simulated engines, all in this process.
type simulatedCluster struct {
	dir     string
	running sync.WaitGroup
	// life ends when the cluster is closed, or with the reason why a part of it stopped.
	life context.Context
	end  context.CancelCauseFunc
}

func startSimulated(ctx context.Context, opts Options) (cluster, error) {
	dir, err := os.MkdirTemp("", "shoal-demo-")
	if err != nil {
		return nil, err
	}
	c := &simulatedCluster{dir: dir}
	c.life, c.end = context.WithCancelCause(context.WithoutCancel(ctx))
	if err := c.deploy(ctx, opts); err != nil {
		return nil, errors.Join(err, c.close())
	}
	return c, nil
}

func (c *simulatedCluster) deploy(ctx context.Context, opts Options) error {
	var addrs []string
	for i, zone := range zones {
		addr, err := c.startEngine(fmt.Sprintf("node-%d", i+1), zone)
		if err != nil {
			return err
		}
		addrs = append(addrs, addr)
	}
	c.running.Go(func() {
		var log bytes.Buffer
		opts.Shoal(c.life, []string{
			"manage", "nodes://" + strings.Join(addrs, ","), "--strategy", opts.Strategy,
			"--gateway", "off", // nothing listens behind a simulated port
			"--data-dir", filepath.Join(c.dir, "manager"), "-H", c.url(), "--log-level", "error",
		}, io.Discard, &log)
		c.end(fmt.Errorf("the manager stopped: %s", bytes.TrimSpace(log.Bytes())))
	})
	if err := c.awaitHealthy(ctx); err != nil {
		return err
	}
	return shareWithSudoer(c.socket(), c.dir)
}

func (c *simulatedCluster) startEngine(name, zone string) (addr string, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	engine := simengine.New(simengine.Options{
		Name: name, Labels: map[string]string{"zone": zone}, Root: filepath.Join(c.dir, name),
	})
	server := &http.Server{Handler: engine}
	c.running.Go(func() { c.end(server.Serve(listener)) })
	c.running.Go(func() {
		<-c.life.Done()
		engine.Close()
		server.Close()
	})
	return listener.Addr().String(), nil
}

func (c *simulatedCluster) awaitHealthy(ctx context.Context) error {
	api, err := connect(c)
	if err != nil {
		return err
	}
	defer api.Close()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		nodes, err := lab.ReadNodes(ctx, api)
		if err == nil {
			if err = nodes.CheckHealthy(len(zones)); err == nil {
				return nil
			}
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-c.life.Done():
			return context.Cause(c.life)
		case <-ctx.Done():
			return errors.Join(err, ctx.Err())
		}
	}
}

func (c *simulatedCluster) socket() string { return filepath.Join(c.dir, "shoal.sock") }
func (c *simulatedCluster) url() string    { return "unix://" + c.socket() }

func (c *simulatedCluster) wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-c.life.Done():
		return context.Cause(c.life)
	}
}

func (c *simulatedCluster) close() error {
	c.end(nil)
	c.running.Wait()
	return os.RemoveAll(c.dir)
}
