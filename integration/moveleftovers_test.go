package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

// cutOff takes a node away under a held move, and waits until the move's client has an answer.
func (r *cutRig) cutOff(e *rig.Engine) {
	r.t.Helper()
	r.TakeDown(e)
	r.releaseMoves()
	r.bundles[0].answer()
}

// volumeNote returns the path of the file that a bundle has in a volume.
func volumeNote(e *rig.Engine, volume string) string {
	return filepath.Join(e.Direct().Call("GET /volumes/%s", volume).Is(200).Get("Mountpoint"), "note")
}

func TestMoveOutlivesTheRemovalOfANode(t *testing.T) {
	t.Parallel()
	removing := func(t *testing.T, step moveStep, node int) (*cutRig, *cutBundle) {
		r, b := newHeldMove(t, step)
		r.cutOff(r.Engines[node])
		r.Call("DELETE /nodes/%s?force=1", r.Engines[node].Name()).Is(200)
		r.awaitCleared()
		return r, b
	}
	t.Run("the target, before the commit", func(t *testing.T) {
		r, b := removing(t, carrying, 1)
		b.isWhole("n1")
		r.source.Direct().Inspect(b.ran).Has("HostConfig.RestartPolicy.Name", "always")
	})
	t.Run("the source, after the commit", func(t *testing.T) {
		_, b := removing(t, moveCommitted, 0)
		b.isWhole("n2")
	})
	t.Run("the target, after the commit", func(t *testing.T) {
		r, b := newHeldMove(t, moveCommitted)
		r.cutOff(r.source)
		r.TakeDown(r.target)
		r.Call("DELETE /nodes/n2?force=1").Is(200)
		r.BringBack(r.source)
		r.awaitCleared()
		b.isWhole("n1")
	})
	t.Run("the source, before the commit", func(t *testing.T) {
		r, b := removing(t, carrying, 0)
		for _, ref := range []string{b.ran, b.ranID, b.idle, b.idleID} {
			r.Call("GET /containers/%s/json", ref).Is(404)
		}
		equal(t, "the copies that are kept", strings.Count(r.Names(), "-superseded-"), 2)
		r.AwaitLog("The unverified copy of volume " + b.volume + " is kept on n2")
		r.TryCreate("-v %s:/v", b.volume).Refuses(409, "may be incomplete", "n2/"+b.volume)
		r.Create("-v n2/%s:/v", b.volume)
	})
}

func TestMoveOutlivesARestoreOfItsBackup(t *testing.T) {
	t.Parallel()
	backUp := func(r *cutRig) string {
		awaitRemembered(r.t, r.Manager, r.Agents)
		return takeBackup(r.t, r.Manager)
	}
	restore := func(r *cutRig, file string) {
		r.Manager = restoreElsewhere(r.t, file)
		r.AwaitHealthy(2)
		r.awaitCleared()
	}
	t.Run("it went on to its end", func(t *testing.T) {
		r, b := newHeldMove(t, carrying)
		file := backUp(r)
		r.releaseMoves()
		r.awaitCleared()
		r.Stop()
		restore(r, file)
		b.awaitOnlyOn("n2")
		b.isWhole("n2")
	})
	t.Run("it was committed", func(t *testing.T) {
		r, b := newHeldMove(t, moveCommitted)
		file := backUp(r)
		r.Stop()
		r.releaseMoves()
		restore(r, file)
		b.awaitOnlyOn("n2")
		b.isWhole("n2")
	})
	t.Run("it was cut", func(t *testing.T) {
		r, b := newHeldMove(t, carrying)
		file := backUp(r)
		r.cutOff(r.target)
		r.Stop()
		r.target.Listen()
		restore(r, file)
		b.isWhole("n1")
		// Nobody can tell which of the two volumes is the newer.
		r.Call("GET /volumes/%s", b.volume).Refuses(400, "ambiguous: n1, n2")
	})
}

func TestMoveYieldsToWhatIsDoneToAnOriginal(t *testing.T) {
	t.Parallel()
	changes := map[string]struct {
		make func(*cutRig, *cutBundle)
		// find returns the change as a client sees it, given the original's name.
		find func(r *cutRig, name string) string
	}{
		"a run": {
			func(r *cutRig, b *cutBundle) {
				r.source.Direct().Call("POST /containers/%s/start", b.ran).Is(204)
				rig.Check(r.t, r.source.Print(b.ran, "newer\n"))
				r.source.Direct().Call("POST /containers/%s/kill", b.ran).Is(204)
			},
			func(r *cutRig, name string) string { return r.Call("GET /containers/%s/logs?stdout=1", name).Stdout() },
		},
		"a docker cp": {
			func(r *cutRig, b *cutBundle) { r.source.Direct().WriteFile(b.ran, "/note", "newer") },
			func(r *cutRig, name string) string { return r.ReadFile(name, "/note") },
		},
	}
	for name, change := range changes {
		t.Run(name+" before the commit", func(t *testing.T) {
			r, b := newHeldMove(t, carrying)
			change.make(r, b)
			r.releaseMoves()
			wantPrinted(t, b.answer().Get("..#.error"), "container "+b.ran+" was started or written to meanwhile")
			b.awaitOnlyOn("n1")
			wantPrinted(t, change.find(r, b.ran), "newer")
		})
		t.Run(name+" after the commit", func(t *testing.T) {
			r, b := newHeldMove(t, moveCommitted)
			r.cutOff(r.source)
			r.Stop()
			r.source.Listen()
			change.make(r, b)
			r.Start()
			r.AwaitHealthy(2)
			r.awaitCleared()
			b.isWhole("n2")
			wantPrinted(t, change.find(r, fmt.Sprintf("%s-superseded-%.12s", b.ran, b.ranID)), "newer")
		})
	}
	t.Run("a write to a volume that has been carried", func(t *testing.T) {
		r, b := newHeldMove(t, verifying)
		for _, volume := range []string{b.volume, b.anonymous} {
			rig.Check(t, os.WriteFile(volumeNote(r.source, volume), []byte("newer"), 0o600))
		}
		r.releaseMoves()
		wantPrinted(t, b.answer().Get("..#.error"), "was written to meanwhile")
		b.awaitOnlyOn("n1")
		equal(t, "the file", r.ReadVolumeFile(b.volume, "note"), "newer")
	})
	t.Run("a write to a volume after the commit", func(t *testing.T) {
		r, b := newHeldMove(t, containersGone)
		note := volumeNote(r.source, b.volume)
		r.cutOff(r.source)
		rig.Check(t, os.WriteFile(note, []byte("newer"), 0o600))
		r.BringBack(r.source)
		r.awaitCleared()
		b.isWhole("n2")
		equal(t, "the original's file", r.ReadVolumeFile("n1/"+b.volume, "note"), "newer")
	})
}

func TestWhatIsRemovedWhileItsMoveWaitsForANodeStaysRemoved(t *testing.T) {
	t.Parallel()
	for _, step := range []moveStep{carrying, moveCommitted} {
		t.Run(step.name, func(t *testing.T) {
			r, b := newHeldMove(t, step)
			away := r.source
			if !step.committed {
				away = r.target
			}
			r.cutOff(away)
			r.Call("DELETE /containers/%s", b.idleID).Is(204)
			r.Call("DELETE /containers/%s?v=1", b.ranID).Is(204)
			r.Call("DELETE /volumes/%s", b.volume).Refuses(409, "wait for node "+away.Name(), "docker node rm")
			r.Call("POST /volumes/prune%s", filtered("all=true", "nodes=available")).Is(200)

			r.BringBack(away)
			equal(t, "the containers when the node is back", r.Names(), "")
			r.awaitCleared()
			equal(t, "the containers", r.Holdings(), []int{0, 0})
			equal(t, "the file", r.ReadVolumeFile(b.volume, "note"), b.ran+"/named/note")
			r.Call("DELETE /volumes/%s", b.volume).Is(204)
			if step.committed { // Its removal was refused like the other's, and so it has stayed, as on an engine.
				r.Call("DELETE /volumes/%s", b.anonymous).Is(204)
			}
			equal(t, "the volumes", volumesHeld(r.Cluster), []string{"", ""})
		})
	}
}

func TestPrunesWaitForAMove(t *testing.T) {
	r, b := newHeldMove(t, volumeCreated) // No container has the copies of the volumes yet.
	containers := rig.InBackground(t, func() rig.Answer {
		return r.Call("POST /containers/prune%s", filtered("label=none"))
	})
	volumes := rig.InBackground(t, func() rig.Answer { return r.Call("POST /volumes/prune%s", filtered("all=true")) })
	r.Call("POST /images/prune%s", filtered("dangling=true")).Is(200)
	r.releaseMoves()
	containers().Is(200)
	volumes().Is(200).Has("VolumesDeleted", "[]")
	b.awaitOnlyOn("n2")
	b.isWhole("n2")

	wantPrinted(t, r.Call("POST /containers/prune").Is(200).Get("ContainersDeleted"), b.ranID, b.idleID)
	equal(t, "the containers", r.Holdings(), []int{0, 0})
}

func TestCopyThatIsMadeAfterItsMoveHasEndedIsRemoved(t *testing.T) {
	t.Parallel()
	for _, step := range []moveStep{policyOff, volumeCreated} {
		for _, removed := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, original removed %t", step.name, removed), func(t *testing.T) {
				r, b := newHeldMove(t, step)
				r.late = true
				r.TakeDown(r.target)
				b.answer()
				r.BringBack(r.target)
				r.awaitCleared()
				if removed {
					r.Remove(b.idle)
					r.Remove(b.ran)
				}
				r.releaseMoves()
				<-b.handled
				await.Equal(t, "what n2 has", "[]", func() string {
					if r.StatusOf("GET /containers/%s/json", b.ranID) == 200 == removed {
						t.Fatalf("the ID means something else: the containers are %q", r.Names())
					}
					return fmt.Sprint(heldBy(r.target))
				})
				if !removed {
					b.isWhole("n1")
					b.move("n2")
					b.isWhole("n2")
				}
			})
		}
	}
	t.Run("a deposed primary", func(t *testing.T) {
		skipIfShort(t)
		t.Parallel()
		c := rig.NewGossipCluster(t, 2)
		withPausablePrimary(t, c)
		r := newCutRig(t, c, volumeCreated)
		r.late = true
		r.holdMoves()
		wake, b := r.depose(), r.bundles[0]
		r.awaitCleared()
		r.releaseMoves()
		<-b.handled
		wake()
		b.awaitOnlyOn("n1")
		b.isWhole("n1")
	})
}

func TestStatusAndMetricsShowAMove(t *testing.T) {
	addr := rig.NewAddress(t).String()
	r, b := newHeldMove(t, verifying, "--metrics-addr", addr)
	monitor := rig.Dial(t, "tcp://"+addr, nil)
	awaitSample := func(series, want string) {
		t.Helper()
		await.Equal(t, series, want, func() string { return sample(monitor.Call("GET /metrics").Body, series) })
	}
	status := r.Call("GET /shoal/v1/status").Has("moves.#", "1").Has("moves.0.stage", "copying").
		Has("moves.0.from", "n1").Has("moves.0.to", "n2").Has("moves.0.things.#", "4")
	if status.Get("moves.0.bytes") == "0" || status.Get("moves.0.copied") == "" {
		t.Errorf("the move has no bytes: %s", status.Get("moves"))
	}
	wantPrinted(t, rig.Shoal(t, "status", "-H", r.Docker.DaemonHost()).Output(), "MOVING", b.ran, b.volume)
	awaitSample(`shoal_moves_under_way{stage="copying"}`, "1")

	r.cutOff(r.source)
	r.Call("GET /shoal/v1/status").Has("moves.0.stage", "clearing")
	awaitSample(`shoal_moves_under_way{stage="clearing"}`, "1")
	awaitSample(`shoal_moves_total{result="failed"}`, "1")

	r.BringBack(r.source)
	awaitSample(`shoal_moves_under_way{stage="clearing"}`, "0")
	b.move("n2")
	awaitSample(`shoal_moves_total{result="succeeded"}`, "1")
}
