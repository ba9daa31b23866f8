package raftlog

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// filled returns the folder of a stopped log, and its entries. A snapshot holds half of them.
func filled(t *testing.T) (dir string, words []string) {
	dir = t.TempDir()
	s := mustStart(t, dir)
	for i := range 60 {
		must(t, s.write(fmt.Sprint("an entry that is about as long as a command, with name-", i)))
		if i == 30 {
			must(t, s.takeSnapshot())
		}
	}
	must(t, s.Close())
	return dir, s.words()
}

func copyOf(t *testing.T, dir string) string {
	copied := t.TempDir()
	must(t, os.CopyFS(copied, os.DirFS(dir)))
	return copied
}

func edit(t *testing.T, path string, change func([]byte) []byte) []byte {
	data, err := os.ReadFile(path)
	must(t, err)
	data = change(data)
	must(t, os.WriteFile(path, data, 0o600))
	return data
}

func rebuild(t *testing.T, dir string, machine Machine) {
	folder, err := Read(dir, &wordList{})
	must(t, err)
	must(t, folder.Rebuild(machine, configOf("m1")))
}

// markedList adds a word to its snapshots.
type markedList struct{ *wordList }

func (m markedList) Snapshot() ([]byte, error) { return json.Marshal(append(m.words(), "rebuilt")) }

func newestSnapshot(t *testing.T, dir string) string {
	found, err := readSnapshots(filepath.Join(dir, snapshotsFolder))
	must(t, err)
	return filepath.Join(dir, snapshotsFolder, found[0].name)
}

func TestDamagedDatabaseIsRefusedAndKept(t *testing.T) {
	original, _ := filled(t)
	page := os.Getpagesize()
	for name, change := range map[string]func([]byte) []byte{
		"emptied":          func([]byte) []byte { return nil },
		"cut in its head":  func(db []byte) []byte { return db[:100] },
		"cut after a page": func(db []byte) []byte { return db[:page] },
		"cut in its body":  func(db []byte) []byte { return db[:3*page] },
		"zeroed":           func(db []byte) []byte { clear(db); return db },
		"zeroed body":      func(db []byte) []byte { clear(db[2*page:]); return db },
		"one letter":       func(db []byte) []byte { return bytes.ReplaceAll(db, []byte("name-45"), []byte("nome-45")) },
		// The bucket of the term is small enough to have its page right after its name and header.
		"a page that is its own child": func(db []byte) []byte {
			leaf := "conf" + strings.Repeat("\x00", bucketHeaderSize+8) + "\x02"
			return bytes.ReplaceAll(db, []byte(leaf), []byte(leaf[:len(leaf)-1]+"\x01"))
		},
		"without a term": func(db []byte) []byte { return bytes.ReplaceAll(db, []byte(termKey), []byte("CurrentTorm")) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := copyOf(t, original)
			path := filepath.Join(dir, databaseFile)
			before := edit(t, path, change)
			_, err := tryStart(t, dir)
			wantError(t, err, "it is damaged")
			if after, _ := os.ReadFile(path); !bytes.Equal(before, after) {
				t.Error("the file was changed")
			}
		})
	}
}

// A scan of the entries passes through branch pages without reading their keys.
func TestGarbledBranchKeyIsNoFault(t *testing.T) {
	original, _ := filled(t)
	const keyOffset, keyLength = pageHeaderSize, pageHeaderSize + 4
	for _, field := range []int{keyOffset, keyLength, elementSize + keyOffset, elementSize + keyLength} {
		dir := copyOf(t, original)
		edit(t, filepath.Join(dir, databaseFile), func(db []byte) []byte {
			for page := range slices.Chunk(db, os.Getpagesize()) {
				if binary.NativeEndian.Uint16(page[8:]) == branchPage {
					binary.NativeEndian.PutUint32(page[field:], 1<<25)
				}
			}
			return db
		})
		_, err := Read(dir, &wordList{})
		wantError(t, err, "it is damaged")
	}
}

func TestGarbledDatabaseIsRefusedOrWhole(t *testing.T) {
	original, words := filled(t)
	page := os.Getpagesize()
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	for range 100 {
		dir, at := copyOf(t, original), 0
		edit(t, filepath.Join(dir, databaseFile), func(db []byte) []byte {
			// Damage to the first two pages looks like a write that a power cut has torn.
			// The start of any other says where the rest of it is.
			at = page*(2+random.IntN(len(db)/page-2)) + random.IntN(8<<random.IntN(9))
			_, _ = source.Read(db[at : at+1<<random.IntN(6)])
			return db
		})
		s, err := tryStart(t, dir)
		if err != nil {
			wantError(t, err, "it is damaged")
			continue
		}
		if !slices.Equal(s.words(), words) {
			t.Errorf("damage at byte %d leaves the words %v", at, s.words())
		}
		must(t, s.write("later"))
		must(t, s.Close())
	}
}

func TestDamagedSnapshot(t *testing.T) {
	withLog, words := filled(t)
	withoutLog := copyOf(t, withLog)
	rebuild(t, withoutLog, &wordList{})
	withLaterLog := copyOf(t, withoutLog)
	must(t, mustStart(t, withLaterLog).Close())

	for _, file := range []string{"meta.json", "state.bin"} {
		for name, change := range map[string]func([]byte) []byte{
			"emptied": func([]byte) []byte { return nil },
			"garbled": func(data []byte) []byte { return bytes.ReplaceAll(data, []byte("-"), []byte("+")) },
		} {
			t.Run(file+" "+name, func(t *testing.T) {
				open := func(original string) (*manager, error) {
					dir := copyOf(t, original)
					edit(t, filepath.Join(newestSnapshot(t, dir), file), change)
					return tryStart(t, dir)
				}
				s, err := open(withLog)
				must(t, err)
				if !slices.Equal(s.words(), words) {
					t.Errorf("the log gave the words %v", s.words())
				}
				for _, dir := range []string{withoutLog, withLaterLog} {
					_, err = open(dir)
					wantError(t, err, "it is damaged (snapshot")
				}
			})
		}
	}
}

func TestWhatACrashLeavesIsClearedAway(t *testing.T) {
	dir := t.TempDir()
	unfinished := filepath.Join(dir, snapshotsFolder, "2-9-1"+unfinishedSuffix)
	must(t, os.MkdirAll(unfinished, 0o700))
	must(t, os.WriteFile(filepath.Join(dir, databaseFile+".new"), []byte("half"), 0o600))
	must(t, mustStart(t, dir).write("a"))
	if _, err := os.Stat(unfinished); err == nil {
		t.Error("the unfinished snapshot is still there")
	}
}

func TestRebuildHoldsThoughTheClockWasSetBack(t *testing.T) {
	dir := t.TempDir()
	s := mustStart(t, dir)
	must(t, s.write("before"))
	must(t, s.takeSnapshot())
	must(t, s.Close())
	taken := newestSnapshot(t, dir)
	future := taken[:strings.LastIndex(taken, "-")] + "-9999999999999"
	must(t, os.Rename(taken, future))
	edit(t, filepath.Join(future, "meta.json"), func(meta []byte) []byte {
		return bytes.ReplaceAll(meta, []byte(filepath.Base(taken)), []byte(filepath.Base(future)))
	})

	rebuild(t, dir, markedList{&wordList{}})
	if !mustStart(t, dir).has("rebuilt") {
		t.Error("the log is as it was before it was rebuilt")
	}
}
