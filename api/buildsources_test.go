package api

import (
	"io"
	"strings"
	"syscall"
	"testing"
)

// fillingDisk has room for three bytes, and for more after it has failed once.
type fillingDisk struct{ strings.Builder }

func (d *fillingDisk) Write(p []byte) (int, error) {
	if d.Len() > 0 {
		return d.Builder.Write(p)
	}
	d.Builder.Write(p[:3])
	return 3, syscall.ENOSPC
}

func TestSpoolLosesNothingOnAFullDisk(t *testing.T) {
	var disk fillingDisk
	kept := &spool{file: &disk}
	for _, piece := range []string{"first ", "second"} {
		if _, err := io.WriteString(kept, piece); err == nil {
			t.Errorf("writing %q did not fail", piece)
		}
	}
	if got := disk.String() + kept.unwritten.String(); got != "first second" {
		t.Errorf("it kept %q", got)
	}
}
