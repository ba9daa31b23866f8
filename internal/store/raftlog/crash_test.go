package raftlog

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// victimVariable makes the test binary write to the log in the folder that it names.
const victimVariable = "SHOAL_TEST_VICTIM"

func TestKillAmidWritesLosesNoneThatSucceeded(t *testing.T) {
	if dir := os.Getenv(victimVariable); dir != "" {
		writeUntilKilled(t, dir)
	}
	dir := t.TempDir()
	var written []string
	for _, writes := range []int{0, 1, 5, 12, 30, 49} {
		victim := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
		victim.Env = append(os.Environ(), victimVariable+"="+dir)
		out, err := victim.StdoutPipe()
		must(t, err)
		must(t, victim.Start())
		for n, lines := 0, bufio.NewScanner(out); lines.Scan(); n++ {
			if id, ok := strings.CutPrefix(lines.Text(), "wrote "); ok {
				written = append(written, id)
			} else if n > 0 {
				t.Error(lines.Text())
			}
			if n == writes {
				must(t, victim.Process.Kill())
			}
		}
		_ = victim.Wait()
	}
	s := mustStart(t, dir)
	for _, id := range written {
		if !s.has(id) {
			t.Errorf("entry %s is lost", id)
		}
	}
}

func writeUntilKilled(t *testing.T, dir string) {
	fmt.Println("opening")
	s := mustStart(t, dir)
	for n := len(s.words()); ; n++ {
		must(t, s.write(fmt.Sprint(n)))
		fmt.Println("wrote", n)
		if n%5 == 0 {
			must(t, s.takeSnapshot())
		}
	}
}
