package schedconfig

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/scheduler"
)

var blamedLine = regexp.MustCompile(`s\.yaml:(\d+): `)

func FuzzLoad(f *testing.F) {
	whole, err := os.ReadFile(example)
	if err != nil {
		f.Fatal(err)
	}
	for _, seed := range []string{
		string(whole), "", "\xff\xfea\x00", "a: [", "---\na: 1\n---\nb: 2\n",
		"priorities: &p [*p]", "priorities: !!null [x]", "!!null [a]",
		"priorities: [{name: strategy, weight: 1e308}, {name: image-locality, weight: 1e308}]",
		"priorities: [{name: strategy, weight: NaN}]",
		"extenders: [{urlPrefix: 'https://127.0.0.1', filterVerb: f, httpTimeout: 1s, tlsConfig: {caData: eA==}}]",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		if strings.Contains(strings.ReplaceAll(content, "\x00", ""), "File") {
			t.Skip("it may name any file of this machine")
		}
		config, err := load(t, t.TempDir(), content)
		if err == nil {
			if _, err := scheduler.New(config); err != nil || config.Strategy != "binpack" {
				t.Errorf("the file was accepted, and gives %+v: %v", config, err)
			}
			return
		}
		blamed := blamedLine.FindStringSubmatch(err.Error())
		if blamed == nil {
			t.Fatalf("no line is blamed: %v", err)
		}
		if line, _ := strconv.Atoi(blamed[1]); line < 1 || line > len(content)+1 {
			t.Errorf("there is no such line: %v", err)
		}
	})
}
