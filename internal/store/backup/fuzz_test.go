package backup

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/store/datadir"
	"github.com/shoal-cluster/shoal/internal/store/identity"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// backupOf returns the backup of a new manager with the given state, and that manager's ID.
func backupOf(t testing.TB, state string) (*Backup, string) {
	key := identity.NewKey()
	file, err := identity.MarshalKey(key)
	must(t, err)
	id := identity.KeyID(key)
	dump := store.Dump{Format: 1, Managers: []string{id}, State: json.RawMessage(state)}
	return &Backup{Keys: datadir.Keys{Node: file}, Store: dump}, id
}

func encode(t testing.TB, b *Backup) []byte {
	file, err := b.Encode()
	must(t, err)
	return file
}

// The fuzzer cannot guess a checksum, so each input is also tried under a right one.
func FuzzRead(f *testing.F) {
	b, _ := backupOf(f, `{"builders":{"ada":"a"}}`)
	whole := encode(f, b)
	_, body, _ := bytes.Cut(whole, []byte("\n"))
	for _, seed := range [][]byte{whole, body, whole[:len(whole)/2], []byte(mark + " 2 x\n"), []byte("null"), nil} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, file := range [][]byte{input, fmt.Appendf(nil, "%s %d %s\n%s", mark, version, checksum(input), input)} {
			read, err := Read(bytes.NewReader(file))
			if err != nil {
				continue
			}
			first := encode(t, read)
			again, err := Read(bytes.NewReader(first))
			must(t, err)
			if second := encode(t, again); !bytes.Equal(first, second) {
				t.Errorf("%s became %s", first, second)
			}
			if _, err := Read(bytes.NewReader(first[:len(first)-1])); err == nil {
				t.Error("a backup that is cut short was read")
			}
		}
	})
}

func FuzzWhatIsReadCanBeRestored(f *testing.F) {
	f.Add(`{"nodes":[{"id":"a","name":"web"}],"tags":[{"name":"app","leftOn":["a"]}],` +
		`"homes":{"volume":{"data":{"move":{}}}}}`)
	for _, state := range []string{
		`{}`, `null`, `[]`, `{"nodes":null}`, `{"builders":null}`, `{"fabric":null}`,
		`{"access":{"grants":null}}`, `{"wards":{"wards":null}}`,
	} {
		f.Add(state)
	}
	f.Fuzz(func(t *testing.T, state string) {
		b, id := backupOf(t, state)
		file, err := b.Encode()
		if err == nil {
			b, err = Read(bytes.NewReader(file))
		}
		if err != nil {
			return
		}
		dir := filepath.Join(t.TempDir(), "store")
		log, _ := logtest.NewNullLogger()
		must(t, store.Restore(dir, id, b.Store, b.Taken, log))
		s, err := store.Open(t.Context(), dir, id, log)
		must(t, err)
		defer s.Close()
		_, err = s.Nodes.Register(t.Context(), store.Node{ID: id})
		must(t, err)
		must(t, s.Builders.Put(t.Context(), "ada", id))
		must(t, s.Access.PutGrant(t.Context(), store.Grant{Serial: "1"}))
		must(t, s.Fabric.Put(t.Context(), store.Fabric{}))
	})
}
