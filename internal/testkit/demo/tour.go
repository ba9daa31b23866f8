package demo

import (
	"context"
	"fmt"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"
	"github.com/docker/go-units"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// An example is a `docker run -d` of a container that sleeps.
type example struct {
	name, memory string
	env          []string
}

var sleep = []string{"sleep", "86400"}

func tour(ctx context.Context, api *client.Client, strategy string, out narrator) error {
	nodes, err := lab.ReadNodes(ctx, api)
	if err != nil {
		return err
	}
	out.say("")
	for i, n := range nodes {
		out.say("  %s  zone=%s  Docker %s  %s", n.Name, zones[i], n.Rows["ServerVersion"], n.Rows["Status"])
	}

	show := func(heading string, examples ...example) error {
		out.say("\n%s\n", heading)
		for _, e := range examples {
			node, err := e.run(ctx, api)
			if err != nil {
				return fmt.Errorf("%s: %w", e, err)
			}
			out.say("  %s  ->  %s", e, node)
		}
		return nil
	}
	err = show("The strategy, "+strategy+", chooses a node for each container:",
		example{name: "web-1", memory: "256m"},
		example{name: "web-2", memory: "256m"},
		example{name: "web-3", memory: "256m"})
	if err != nil {
		return err
	}
	err = show("A constraint narrows the choice:",
		example{name: "db", memory: "256m", env: []string{"constraint:zone==us"}})
	if err != nil {
		return err
	}

	huge := example{name: "huge", memory: "64t", env: []string{"constraint:zone==eu"}}
	node, refusal := huge.run(ctx, api)
	if refusal == nil {
		return fmt.Errorf("%s: placed on %s, which cannot hold it", huge, node)
	}
	out.say("\nWhat fits nowhere is refused, with the reasons:\n\n  %s\n  %v", huge, refusal)
	return ctx.Err()
}

func (e example) String() string {
	words := []string{"docker run -d --name", e.name, "-m", e.memory}
	for _, entry := range e.env {
		words = append(words, "-e", entry)
	}
	return strings.Join(append(append(words, "busybox"), sleep...), " ")
}

// run starts the container and returns the name of its node.
func (e example) run(ctx context.Context, api *client.Client) (string, error) {
	memory, err := units.RAMInBytes(e.memory)
	if err != nil {
		return "", err
	}
	created, err := api.ContainerCreate(ctx,
		&container.Config{Image: "busybox", Cmd: sleep, Env: e.env},
		&container.HostConfig{Resources: container.Resources{Memory: memory}},
		nil, nil, e.name)
	if err != nil {
		return "", err
	}
	if err := api.ContainerStart(ctx, created.ID, container.StartOptions{}); err != nil {
		return "", err
	}
	details, err := api.ContainerInspect(ctx, created.ID)
	if err != nil {
		return "", err
	}
	return details.Config.Labels[label.Node], nil
}
