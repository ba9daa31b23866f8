package e2e

import (
	"archive/tar"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/docker/go-units"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
	"github.com/shoal-cluster/shoal/internal/testkit/lab/labtest"
)

const (
	bigImage     = "big:latest"
	bigImageSize = units.GiB
)

// BenchmarkImageCopy times the copy of a large image through the manager, against
// `docker save | docker load` on the two engines' own sockets. Run it without -race:
//
//	go test ./e2e -run '^$' -bench ImageCopy -benchtime 4x -timeout 30m
func BenchmarkImageCopy(b *testing.B) {
	for _, target := range []lab.Engine{lab.Classic, lab.Containerd} {
		b.Run("classic-to-"+string(target), func(b *testing.B) {
			r := startCopyRace(b, target)
			r.importNoise()
			idle := r.managerMemory("VmRSS")
			var piped, managed []float64
			for b.Loop() {
				// Each goes first in turn, so that neither always inherits the other's dirty pages.
				if len(piped)%2 == 0 {
					piped, managed = append(piped, r.pipe()), append(managed, r.warm())
				} else {
					managed, piped = append(managed, r.warm()), append(piped, r.pipe())
				}
			}
			b.Logf("seconds by save and load %.1f, through the manager %.1f", piped, managed)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(piped), "save-load-s")
			b.ReportMetric(median(managed), "manager-s")
			b.ReportMetric(median(managed)/median(piped), "ratio")
			b.ReportMetric(float64(r.managerMemory("VmHWM")-idle)/units.MiB, "RSS-growth-MiB")
		})
	}
}

// A copyRace is a cluster of two nodes, and the two ways to get an image from one to the other.
type copyRace struct {
	b              *testing.B
	binary         string
	manager        *lab.Manager
	source, target *lab.Host
}

func startCopyRace(b *testing.B, target lab.Engine) *copyRace {
	l := labtest.Start(b, lab.HostSpec{Engine: lab.Classic}, lab.HostSpec{Engine: target})
	r := &copyRace{b: b, source: l.Hosts[0], target: l.Hosts[1]}
	var err error
	r.binary, err = buildShoal()
	r.check(err)
	r.manager, err = lab.StartManager(b.Context(), r.binary, l.Hub)
	r.check(err)
	joinURL, err := r.manager.JoinURL(b.Context())
	r.check(err)
	for _, h := range l.Hosts {
		_, err := lab.StartAgent(r.binary, h, joinURL)
		r.check(err)
	}
	r.check(r.manager.AwaitHealthy(b.Context(), len(l.Hosts)))
	return r
}

// importNoise gives the source an image that cannot be compressed.
func (r *copyRace) importNoise() {
	var head strings.Builder
	r.check(tar.NewWriter(&head).WriteHeader(&tar.Header{Name: "noise", Mode: 0o644, Size: bigImageSize}))
	cmd := r.docker(r.source.EngineURL(), "import", "-", bigImage)
	cmd.Stdin = io.MultiReader(strings.NewReader(head.String()), io.LimitReader(rand.NewChaCha8([32]byte{}), bigImageSize))
	r.output(cmd)
	r.awaitListed(r.source, true)
}

// pipe returns the seconds that save and load take.
func (r *copyRace) pipe() float64 {
	defer r.clearTarget()
	began := time.Now()
	save, load := r.docker(r.source.EngineURL(), "save", bigImage), r.docker(r.target.EngineURL(), "load")
	var err error
	load.Stdin, err = save.StdoutPipe()
	r.check(err)
	r.check(save.Start())
	r.output(load)
	r.check(save.Wait())
	return time.Since(began).Seconds()
}

// warm returns the seconds that the manager's copy takes. A create would copy
// alike, but then wait for the disk, which a load does not.
func (r *copyRace) warm() float64 {
	defer r.clearTarget()
	began := time.Now()
	r.output(r.manager.Machine.Command(r.b.Context(), r.binary,
		"image", "warm", "-H", r.manager.URL(), "--constraint", "node=="+r.target.Name, bigImage))
	return time.Since(began).Seconds()
}

func (r *copyRace) clearTarget() {
	r.output(r.docker(r.target.EngineURL(), "rmi", bigImage))
	r.awaitListed(r.target, false)
}

func (r *copyRace) awaitListed(h *lab.Host, want bool) {
	await.Equal(r.b, "the image's being on "+h.Name, want, func() bool {
		return r.output(r.docker(r.manager.URL(), "images", "--quiet", "--filter=node="+h.Name, bigImage)) != ""
	})
}

// managerMemory returns a figure of /proc/PID/status, in bytes.
func (r *copyRace) managerMemory(key string) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.manager.PID()))
	r.check(err)
	_, rest, _ := strings.Cut(string(status), key+":")
	var kibibytes int
	_, err = fmt.Sscan(rest, &kibibytes)
	r.check(err)
	return kibibytes * units.KiB
}

func (r *copyRace) docker(host string, args ...string) *exec.Cmd {
	return r.manager.Machine.Command(r.b.Context(), "docker", append([]string{"--host", host}, args...)...)
}

func (r *copyRace) output(cmd *exec.Cmd) string {
	r.b.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.b.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (r *copyRace) check(err error) {
	r.b.Helper()
	if err != nil {
		r.b.Fatal(err)
	}
}

func median(values []float64) float64 {
	ordered := slices.Sorted(slices.Values(values))
	return (ordered[(len(ordered)-1)/2] + ordered[len(ordered)/2]) / 2
}
