package datadir

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/shoal-cluster/shoal/internal/store/identity"
)

func create(t *testing.T, path string) *Dir {
	t.Helper()
	dir, err := Create(path)
	check(t, err)
	return dir
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("error = %v, want one with %q", err, text)
	}
}

func wantMode(t *testing.T, path string, want os.FileMode) {
	t.Helper()
	info, err := os.Stat(path)
	check(t, err)
	if got := info.Mode().Perm(); got != want {
		t.Errorf("%s has mode %#o, want %#o", path, got, want)
	}
}

func TestDefault(t *testing.T) {
	t.Setenv("HOME", "/home/ada")
	t.Setenv("XDG_STATE_HOME", "/state")
	if got, _ := Default(); got != "/state/shoal" {
		t.Errorf("with XDG_STATE_HOME: %s", got)
	}

	t.Setenv("XDG_STATE_HOME", "")
	want := "/home/ada/.local/state/shoal"
	if os.Geteuid() == 0 {
		want = "/var/lib/shoal"
	}
	if got, _ := Default(); got != want {
		t.Errorf("Default() = %s, want %s", got, want)
	}
}

func TestEverythingIsPrivate(t *testing.T) {
	path := t.TempDir()
	check(t, os.Chmod(path, 0o755))
	dir := create(t, path)
	_, err := dir.Key()
	check(t, err)
	_, err = dir.Found()
	check(t, err)
	check(t, dir.Remember(Address{}))

	wantMode(t, path, 0o700)
	entries, err := os.ReadDir(path)
	check(t, err)
	for _, entry := range entries {
		wantMode(t, filepath.Join(path, entry.Name()), 0o600)
	}
}

func TestFolderWithOtherContent(t *testing.T) {
	path := t.TempDir()
	check(t, os.WriteFile(filepath.Join(path, "notes"), nil, 0o600))

	check(t, os.Chmod(path, 0o777))
	_, err := Create(path)
	wantError(t, err, "every user can write")

	check(t, os.Chmod(path, 0o755))
	create(t, path)
	wantMode(t, path, 0o755)
}

func TestOpenChangesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "absent")
	dir, err := Open(path)
	check(t, err)
	_, err = dir.Authority()
	wantError(t, err, "holds no cluster")
	if _, err := os.Stat(path); err == nil {
		t.Error("Open made the folder")
	}
}

func TestUnknownFormat(t *testing.T) {
	dir := create(t, t.TempDir())
	check(t, dir.write(formatFile, []byte("2\n")))
	_, err := Create(dir.Path())
	wantError(t, err, `format "2"`)
}

func TestOneNodeAtATime(t *testing.T) {
	path := t.TempDir()
	unlock, err := create(t, path).Lock()
	check(t, err)

	second := create(t, path)
	_, err = second.Lock()
	wantError(t, err, "in use by another shoal process")
	_, err = second.Found() // as `shoal create` does beside a running manager
	check(t, err)

	unlock()
	unlock, err = second.Lock()
	check(t, err)
	unlock()
}

func TestFoundingAtOnceMakesOneCluster(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new")
	tokens := make([]identity.Token, 8)
	var founders sync.WaitGroup
	for i := range tokens {
		founders.Go(func() {
			dir, err := Create(path)
			if err != nil {
				t.Error(err)
				return
			}
			authority, err := dir.Found()
			if err != nil {
				t.Error(err)
				return
			}
			tokens[i] = authority.Token()
		})
	}
	founders.Wait()
	for i, token := range tokens {
		if token != tokens[0] {
			t.Errorf("founder %d has a cluster of its own", i)
		}
	}
}

func TestKeyAndAddressLast(t *testing.T) {
	first := create(t, t.TempDir())
	key, err := first.Key()
	check(t, err)
	address := Address{IP: netip.MustParseAddr("192.0.2.1"), GossipPort: 1, TLSPort: 2}
	check(t, first.Remember(address))

	second := create(t, first.Path())
	if again, err := second.Key(); err != nil || !again.Equal(key) {
		t.Errorf("the key changed (error %v)", err)
	}
	if got, err := second.Address(); err != nil || got != address {
		t.Errorf("Address() = %v, %v, want %v", got, err, address)
	}
}

func TestDamagedSecretsAreNamedAndKept(t *testing.T) {
	dir := create(t, t.TempDir())
	check(t, dir.write(keyFile, []byte("damaged")))
	check(t, dir.write(authorityFile, nil))

	_, err := dir.Key()
	wantError(t, err, dir.file(keyFile))
	_, err = dir.Found()
	wantError(t, err, dir.file(authorityFile))
}
