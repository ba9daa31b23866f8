package discovery

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
)

func encodeUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestUntidyFilesReadLikeCleanOnes(t *testing.T) {
	for name, text := range map[string]string{
		"clean":       "a:1\nb1:1\nb2:1\n",
		"CRLF":        "a:1\r\nb[1:2]:1\r\n",
		"CR":          "a:1\rb[1:2]:1",
		"UTF-8 BOM":   "\uFEFFa:1\nb[1:2]:1",
		"UTF-16 LE":   encodeUTF16("a:1 # café\r\nb[1:2]:1\r\n", binary.LittleEndian),
		"UTF-16 BE":   encodeUTF16("a:1\r\nb[1:2]:1\r\n", binary.BigEndian),
		"comments":    "# engines, by rack\n\n\ta:1\u00a0 # tcp://old\n  \nb[1:2]:1#new\na:1\n",
		"on one line": "a:1, b[1:2]:1",
	} {
		t.Run(name, func(t *testing.T) {
			f := file{path: filepath.Join(t.TempDir(), "engines")}
			must(t, os.WriteFile(f.path, []byte(text), 0o600))
			got, err := f.read()
			must(t, err)
			if diff := cmp.Diff([]Entry{{Addr: "a:1"}, {Addr: "b1:1"}, {Addr: "b2:1"}}, got); diff != "" {
				t.Errorf("entries (-want +got):\n%s", diff)
			}
		})
	}
}

func TestFileIsFollowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path, log := filepath.Join(t.TempDir(), "engines"), newLogbook()
		source, err := Parse("file://"+path, time.Second, log)
		must(t, err)
		w := watch(t, source)
		write := func(text string) {
			log.hook.Reset()
			must(t, os.WriteFile(path, []byte(text), 0o600))
			advance(time.Minute)
		}

		advance(time.Minute)
		must(t, log.warnedOnce(path, "no such file"))
		write("a:1\n")
		write("a:1 # the same\n")
		write("a:1\r\n\r\nb\r\n")
		must(t, log.warnedOnce(path, "line 3", `"b"`))
		write("a:1\nb:1\n")
		write("a:1\r\n\r\nb\r\n")
		must(t, log.warnedOnce("line 3"))
		write("")

		if diff := cmp.Diff([]string{"a:1", "a:1 b:1", ""}, addrs(w.updates())); diff != "" {
			t.Errorf("updates (-want +got):\n%s", diff)
		}
	})
}

// followFile writes the texts in turn, one for each reading, and returns the sets that were reported.
func followFile(t *testing.T, reload time.Duration, first string, later ...string) (reported []string) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "engines")
		must(t, os.WriteFile(path, []byte(first), 0o600))
		source, err := Parse("file://"+path, reload, newLogbook())
		must(t, err)
		w := watch(t, source)
		advance(reload / 2)

		for _, text := range later {
			must(t, os.WriteFile(path, []byte(text), 0o600))
			advance(reload)
		}
		advance(time.Second) // for the reading that confirms the last text
		reported = addrs(w.updates())
	})
	return reported
}

func TestHalfWrittenFileRemovesNoEngine(t *testing.T) {
	got := followFile(t, time.Second, "a:1\nb:1\n", "", "a:1\n", "a:1\nb:1\nc:1\n")
	if diff := cmp.Diff([]string{"a:1 b:1", "a:1 b:1 c:1"}, got); diff != "" {
		t.Errorf("updates (-want +got):\n%s", diff)
	}
}

func TestFileThatChangesAtEachHeartbeatIsFollowed(t *testing.T) {
	got := followFile(t, time.Minute, "a:1\n", "b:1\n", "c:1\n")
	if diff := cmp.Diff([]string{"a:1", "b:1", "c:1"}, got); diff != "" {
		t.Errorf("updates (-want +got):\n%s", diff)
	}
}
