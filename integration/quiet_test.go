package integration

import (
	"flag"
	"testing"
	"time"

	"github.com/docker/docker/api/types/events"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// Real sockets rule out a fake clock, so here alone time has to pass. The
// default outlasts every deadline that is set on a connection (dial, handshake,
// request head) and two TCP keep-alives.
var quiet = flag.Duration("quiet", 35*time.Second,
	"how long streams must bear silence; 11m outlasts every timeout in Shoal")

func TestQuietStreamsStayOpen(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	api := rig.NewAddress(t)
	flags, config := rig.NewTLS(t, api.Addr())
	c := rig.NewGossipCluster(t, 1, append(flags, "-H", api.String())...)
	client, n1 := rig.Dial(t, "tcp://"+api.String(), config), c.Engines[0]

	client.Run("--name quiet -i busybox cat")
	live := client.Events("event=die")
	logs := client.Open("GET /containers/quiet/logs?follow=1&stdout=1")
	wait := client.Open("POST /containers/quiet/wait")
	attached := client.Hijack(rig.WithUpgrade, "POST /containers/quiet/attach?stream=1&stdin=1&stdout=1")

	<-time.After(*quiet)

	const frameHeader, line = 8, "at last\n"
	rig.Check(t, n1.Print("quiet", line))
	equal(t, "the log, while its stream goes on", logs.Next(frameHeader + len(line))[frameHeader:], line)
	equal(t, "the attached output", attached.Converse("bye\n").Stdout(), line+"bye\n")
	wait.Rest().Is(200).Has("StatusCode", "0")
	equal(t, "the event", live.Next().Action, events.ActionDie)
	equal(t, "subscriptions to the engine's events", n1.Requests(simengine.Events), 1)
}
