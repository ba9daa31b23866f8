package simulate

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/docker/go-units"
	"github.com/google/go-cmp/cmp"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

func read[T any](t *testing.T, reader func(string) ([]T, error), content string) ([]T, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "t.csv")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return reader(path)
}

func mustRead[T any](t *testing.T, reader func(string) ([]T, error), content string) []T {
	t.Helper()
	items, err := read(t, reader, content)
	if err != nil {
		t.Fatal(err)
	}
	return items
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmp.Transformer("text", node.Expression.String)); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestFleetHoweverItIsSaved(t *testing.T) {
	const clean = "name,cpus,memory,gpus,labels,count\na,1.5,4g,,zone=eu disk=ssd,2\nb,8,512m,2,,\n"
	a := Machine{Resources: resources(1.5, 4*units.GiB), Labels: map[string]string{"zone": "eu", "disk": "ssd"}}
	want := []Machine{
		a,
		a,
		{
			Name: "b", Resources: resources(8, 512*units.MiB), GPUs: []node.GPU{{Index: "0"}, {Index: "1"}},
			Labels: map[string]string{},
		},
	}
	want[0].Name, want[1].Name = "a-1", "a-2"

	for name, content := range map[string]string{
		"clean":      clean,
		"CRLF":       strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":         strings.ReplaceAll(clean, "\n", "\r"),
		"BOM":        "\ufeff" + clean,
		"UTF-16":     "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"tabs":       strings.ReplaceAll(clean, ",", "\t"),
		"semicolons": strings.NewReplacer(",", ";", ".", ",").Replace(clean),
		"padding":    strings.ReplaceAll(clean, ",", " , "),
		"title":      "Our \"fleet\",,\n\n" + clean + ",,,\n# c,1,1g\n",
		"by hand": "Memory,Name,CPUs,Labels,Count,GPUs,Notes\n4 GiB,a,1.5,\"zone=eu, disk=ssd\",2.0\n" +
			"0.5G,b,8,,1,\"device=0,1\",new\n1g,c,1,,0",
	} {
		equal(t, name, mustRead(t, ReadFleet, content), want)
	}
}

func TestWorkload(t *testing.T) {
	got := mustRead(t, ReadWorkload, `name,cpus,memory,gpus,constraints,count,arrival,duration
idle,,,,,2
train,0.1,1Gi,all,zone==eu;disk!=~hdd,,1h30m,90s
infer,0,0,1,,,0`)
	constraints := make([]node.Expression, 2)
	constraints[0], _ = node.ParseExpression("zone==eu")
	constraints[1], _ = node.ParseExpression("disk!=~hdd")
	equal(t, "jobs", got, []Job{
		{Name: "idle"},
		{Name: "idle"},
		{
			Name: "train", Resources: node.Resources{NanoCPUs: 1e8, Memory: 1 << 30}, GPUs: node.GPUs{All: true},
			Constraints: constraints, Arrival: 90 * time.Minute, Duration: 90 * time.Second,
		},
		{Name: "infer", GPUs: node.GPUs{Count: 1}},
	})
}

func TestThreeDecimalsGoByTheFilesSeparator(t *testing.T) {
	want := []Job{{Name: "a", Resources: node.Resources{NanoCPUs: 3_152_000_000, Memory: 1152 * units.MiB}}}
	equal(t, "commas", mustRead(t, ReadWorkload, "name,cpus,memory\na,3.152,1.125g"), want)
	equal(t, "semicolons", mustRead(t, ReadWorkload, "name;cpus;memory\na;3,152;1,125g"), want)
	wantErrors(t, ReadWorkload, map[string]string{
		"name;memory\na;1.024m":   `:2: memory is "1.024m": that is ambiguous`,
		"name\tmemory\na\t1.024m": `:2: memory is "1.024m": that is ambiguous`,
		"name,count\na,1.000":     `:2: count is "1.000": want a whole number`,
	})
}

func wantErrors[T any](t *testing.T, reader func(string) ([]T, error), cases map[string]string) {
	t.Helper()
	for content, want := range cases {
		if _, err := read(t, reader, content); !strings.Contains(fmt.Sprint(err), "t.csv"+want) {
			t.Errorf("%q:\n got %v\nwant t.csv%s", content, err, want)
		}
	}
}

func TestFleetErrors(t *testing.T) {
	const header = "name,cpus,memory,gpus,labels,count\n"
	wantErrors(t, ReadFleet, map[string]string{
		"a,4,8g": ` has no header with a column "name"`,
		header:   " lists nothing",
		"Title\nname,cpus,ram": `:2: unknown column "ram": choose among name, cpus, memory, ` +
			`gpus, labels, count, notes`,
		"name,cpus":                      `:1: the header needs a column "memory"`,
		"name,cpus,cpus,memory":          `:1: column "cpus" is given twice`,
		"name,cpus,memory\na,4,8g,2":     `:2: "2" is under no column`,
		header + "a,4,8g\n\"b,4,8g":      `:3: extraneous or missing " in quoted-field`,
		header + "\r\n# old\r\na,4,16":   `:4: memory is "16": that is ambiguous without a unit: write 16g, 16m or 16b`,
		header + "a,4,\"1,024m\"":        `:2: memory is "1,024m": that is ambiguous: write 1024, or 1.0240 for the fraction`,
		header + "a,4,8 gigs":            `:2: memory is "8 gigs": want a size such as 512m, 4g or 4GiB`,
		header + "a,4,16384g":            `:2: memory is "16384g": want at most 8TiB`,
		header + "a,,8g":                 `:2: cpus is "": a node needs more than 0`,
		header + "a,500m,8g":             `:2: cpus is "500m": want a number of CPUs`,
		header + "a,NaN,8g":              `:2: cpus is "NaN"`,
		header + "a,1e30,8g":             `:2: cpus is "1e30": want at most 8192 CPUs`,
		header + "a,4,8g,2xA100-80GB":    `:2: gpus is "2xA100-80GB": want a count, or a list such as device=0,2`,
		header + "a,4,8g,300":            `:2: gpus is "300": a machine has 0 to 256 GPUs`,
		header + "a,4,8g,,zone==eu":      `:2: labels is "zone==eu": "zone==eu" is not KEY=VALUE`,
		header + "a,4,8g,,**zone=eu**":   `:2: labels is "**zone=eu**"`,
		header + "a,4,8g,,z=eu z=us":     `:2: labels is "z=eu z=us": label z is given twice`,
		header + "a,4,8g,,shoal.gpus=2":  `:2: labels is "shoal.gpus=2": give a node's GPUs in the column gpus`,
		header + "a,4,8g,,,1.5":          `:2: count is "1.5": want a whole number`,
		header + "a,4,8g,,,2\na-2,4,8g":  ":3: line 2 already has a node named a-2",
		header + "a,4,8g\nTotal,4,8g,,,": `:3: name is "Total": this looks like a row of sums`,
	})
}

func TestWorkloadErrors(t *testing.T) {
	wantErrors(t, ReadWorkload, map[string]string{
		"name,arrival\na,5":           `:2: arrival is "5": that is ambiguous without a unit: write 5s, 5m or 5h`,
		"name,arrival\na,-5m":         `:2: arrival is "-5m": want a length of time`,
		"name,duration\na,1:30":       `:2: duration is "1:30": want a length of time`,
		"name,duration\na,0s":         `:2: duration is "0s": want more than 0, or an empty cell`,
		"name,gpus\na,0.5":            `:2: gpus is "0.5": want a count, or all`,
		"name,constraints\na,zone=eu": `:2: constraints is "zone=eu": invalid expression`,
		"name\na\nExported on Friday": `:3: name is "Exported on Friday": want letters`,
	})
}
