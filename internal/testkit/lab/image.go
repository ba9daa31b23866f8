package lab

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
)

// Image is on every engine of a new lab. It is made from the static busybox, and is the same image
// everywhere, as a pulled one would be. (The containerd store derives IDs in its own way.)
const Image = "busybox:latest"

const imageConfig = `{
	"architecture": %q, "os": "linux", "created": "2025-01-01T00:00:00Z",
	"config": {"Cmd": ["sh"], "Env": ["PATH=/bin"]},
	"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]},
	"history": [{"created": "2025-01-01T00:00:00Z", "created_by": "static busybox"}]
}`

// busyboxArchive returns Image as `docker save` would.
func busyboxArchive() ([]byte, error) {
	layer, err := busyboxLayer()
	if err != nil {
		return nil, fmt.Errorf("make %s: %w", Image, err)
	}
	return archive(
		file("layer.tar", 0o644, layer),
		file("config.json", 0o644, fmt.Appendf(nil, imageConfig, runtime.GOARCH, sha256.Sum256(layer))),
		file("manifest.json", 0o644,
			fmt.Appendf(nil, `[{"RepoTags":[%q],"Config":"config.json","Layers":["layer.tar"]}]`, Image)))
}

func busyboxLayer() ([]byte, error) {
	program, err := os.ReadFile(Tool("bin/busybox"))
	if err != nil {
		return nil, err
	}
	applets, err := exec.Command(Tool("bin/busybox"), "--list").Output()
	if err != nil {
		return nil, err
	}
	entries := []entry{
		folder("bin/", 0o755), folder("etc/", 0o755), folder("root/", 0o700), folder("tmp/", 0o1777),
		file("bin/busybox", 0o755, program),
		file("etc/passwd", 0o644, []byte("root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")),
		file("etc/group", 0o644, []byte("root:x:0:\nnogroup:x:65534:\n")),
	}
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			entries = append(entries, symlink("bin/"+applet, "busybox"))
		}
	}
	return archive(entries...)
}

type entry struct {
	header  tar.Header
	content []byte
}

func file(name string, mode int64, content []byte) entry {
	return entry{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: mode, Size: int64(len(content))}, content}
}

func folder(name string, mode int64) entry {
	return entry{header: tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: mode}}
}

func symlink(name, target string) entry {
	return entry{header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, Mode: 0o777}}
}

func archive(entries ...entry) ([]byte, error) {
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	for _, e := range entries {
		if err := w.WriteHeader(&e.header); err != nil {
			return nil, err
		}
		if _, err := w.Write(e.content); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	return buf.Bytes(), nil
}
