package runflags_test

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func FuzzRunFlags(f *testing.F) {
	for _, seed := range []string{
		"-m 1g --cpus 1.5 -e a=b -l c=d busybox", `--gpus "device=0,1",capabilities=gpu --device /dev/fuse:/f:r x`,
		"-v v:/v:ro --mount type=volume,src=v,dst=/v,volume-opt=a=b x",
		"-p [::1]:80-81:80-81/udp --expose 1-3 --network name=a,alias=b x",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		// These flags read this machine's files, or print the help.
		if strings.Contains(line, "-file") || strings.Contains(line, "-h") {
			return
		}
		if _, body, err := parse(line); err == nil && !gjson.Get(body, "Image").Exists() {
			t.Fatalf("the request is %s", body)
		}
	})
}
