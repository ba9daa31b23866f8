// Reaper stands in for Ryuk, the reaper of Testcontainers, whose image the tests cannot pull. It knows nothing of
// Shoal. Clients send it lines of label filters, and once all have gone it removes what matches, through the
// Docker socket. Unlike Ryuk it tries each removal once, so a failure cannot hide.
package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/url"
	"os"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/client"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	patience, err := time.ParseDuration(cmp.Or(os.Getenv("RYUK_RECONNECTION_TIMEOUT"), "10s"))
	if err != nil {
		return err
	}
	docker, err := client.NewClientWithOpts(client.WithAPIVersionNegotiation())
	if err != nil {
		return err
	}
	if _, err := docker.Ping(ctx); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", ":8080")
	if err != nil {
		return err
	}
	log.Print("Started") // Clients wait for this word.
	var errs []error
	for _, filter := range collect(listener, patience) {
		errs = append(errs, reap(ctx, docker, filter))
	}
	return errors.Join(errs...)
}

// collect returns the filters that clients have sent, once there are some and no client has been there for a while.
func collect(listener net.Listener, patience time.Duration) map[string]filters.Args {
	comings, lines := make(chan int), make(chan string)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				log.Fatal(err)
			}
			comings <- 1
			go func() {
				defer conn.Close()
				for scanner := bufio.NewScanner(conn); scanner.Scan(); {
					lines <- scanner.Text()
					fmt.Fprintln(conn, "ACK")
				}
				comings <- -1
			}()
		}
	}()
	collected, clients := map[string]filters.Args{}, 0
	for {
		var alone <-chan time.Time
		if clients == 0 && len(collected) > 0 {
			alone = time.After(patience)
		}
		select {
		case change := <-comings:
			clients += change
		case line := <-lines:
			query, err := url.ParseQuery(line)
			if err != nil || !query.Has("label") {
				log.Fatalf("%q is no label filter", line)
			}
			collected[line] = filters.NewArgs()
			for _, label := range query["label"] {
				collected[line].Add("label", label)
			}
		case <-alone:
			return collected
		}
	}
}

func reap(ctx context.Context, docker *client.Client, filter filters.Args) error {
	containers, err := docker.ContainerList(ctx, container.ListOptions{All: true, Filters: filter})
	errs := []error{err}
	for _, c := range containers {
		if c.Labels["org.testcontainers.ryuk"] != "true" {
			errs = append(errs, docker.ContainerRemove(ctx, c.ID, container.RemoveOptions{Force: true, RemoveVolumes: true}))
		}
	}
	networks, err := docker.NetworkList(ctx, network.ListOptions{Filters: filter})
	errs = append(errs, err)
	for _, n := range networks {
		errs = append(errs, docker.NetworkRemove(ctx, n.ID))
	}
	volumes, err := docker.VolumeList(ctx, volume.ListOptions{Filters: filter})
	errs = append(errs, err)
	for _, v := range volumes.Volumes {
		errs = append(errs, docker.VolumeRemove(ctx, v.Name, true))
	}
	images, err := docker.ImageList(ctx, image.ListOptions{Filters: filter})
	errs = append(errs, err)
	for _, i := range images {
		_, err := docker.ImageRemove(ctx, i.ID, image.RemoveOptions{PruneChildren: true})
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
