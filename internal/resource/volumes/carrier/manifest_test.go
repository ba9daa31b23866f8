package carrier

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"time"
)

// archiveOf returns an archive of one file, after change has had its header.
func archiveOf(t *testing.T, change func(*tar.Header)) []byte {
	t.Helper()
	header := &tar.Header{Typeflag: tar.TypeReg, Name: folder + "/a", Mode: 0o755, Size: 2, ModTime: time.Unix(1, 0)}
	change(header)
	var archive bytes.Buffer
	files := tar.NewWriter(&archive)
	if err := files.WriteHeader(header); err != nil {
		t.Fatal(err)
	}
	_, err := files.Write(make([]byte, header.Size))
	if err := errors.Join(err, files.Close()); err != nil {
		t.Fatal(err)
	}
	return archive.Bytes()
}

func scanOne(archive []byte) (file entry, digest string, err error) {
	digest, err = scan(bytes.NewReader(archive), func(e entry) error {
		file = e
		return nil
	})
	return file, digest, err
}

func TestEveryDifferenceIsNamedAndChangesTheDigest(t *testing.T) {
	original, originalDigest, _ := scanOne(archiveOf(t, func(*tar.Header) {}))
	for want, change := range map[string]func(*tar.Header){
		`"/b" in place of "/a"`:   func(h *tar.Header) { h.Name = folder + "/b" },
		`type "6 0:0"`:            func(h *tar.Header) { h.Typeflag, h.Size = tar.TypeFifo, 0 },
		`owner "0:7", not "0:0"`:  func(h *tar.Header) { h.Gid = 7 },
		`mode "4755", not "0755"`: func(h *tar.Header) { h.Mode |= 0o4000 },
		`link target "b"`:         func(h *tar.Header) { h.Linkname = "b" },
		"security.capability": func(h *tar.Header) {
			h.PAXRecords = map[string]string{"SCHILY.xattr.security.capability": "x"}
		},
		"has the content": func(h *tar.Header) { h.Size = 3 },
		"has the mtime":   func(h *tar.Header) { h.ModTime = time.Unix(2, 0) },
	} {
		changed, digest, err := scanOne(archiveOf(t, change))
		if err != nil || digest == originalDigest {
			t.Fatalf("%s: digest %s, error %v", want, digest, err)
		}
		if got := difference(original, changed); !strings.Contains(got, want) {
			t.Errorf("%s is not in: %s", want, got)
		}
	}
}

func TestWhatDependsOnTheHostIsNoDifference(t *testing.T) {
	_, want, _ := scanOne(archiveOf(t, func(*tar.Header) {}))
	_, got, err := scanOne(archiveOf(t, func(h *tar.Header) {
		h.Uname, h.AccessTime, h.Format = "root", time.Unix(9, 0), tar.FormatPAX
	}))
	if err != nil || got != want {
		t.Errorf("digest %s, error %v, want %s", got, err, want)
	}
}

func TestAnArchiveThatMayLackFilesIsRefused(t *testing.T) {
	if _, _, err := scanOne(archiveOf(t, func(*tar.Header) {})[:513]); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a cut archive gave %v", err)
	}
	deep := archiveOf(t, func(h *tar.Header) { h.Typeflag, h.Size, h.Name = tar.TypeDir, 0, strings.Repeat("a/", 2000) })
	if _, _, err := scanOne(deep); err == nil || !strings.Contains(err.Error(), "nested too deeply") {
		t.Errorf("a deep folder gave %v", err)
	}
}
