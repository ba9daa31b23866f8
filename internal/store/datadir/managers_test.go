package datadir

import (
	"os"
	"regexp"
	"testing"

	"github.com/shoal-cluster/shoal/internal/store/identity"
)

func founded(t *testing.T) (*Dir, *identity.Authority) {
	t.Helper()
	dir := create(t, t.TempDir())
	authority, err := dir.Found()
	check(t, err)
	return dir, authority
}

// secondGeneration returns the authority as it is after a recovery.
func secondGeneration(t *testing.T, first *identity.Authority) *identity.Authority {
	t.Helper()
	data, err := first.Marshal()
	check(t, err)
	data = regexp.MustCompile(`(BEGIN SHOAL GENERATION-+\n).*`).ReplaceAll(data, []byte("${1}MQ==")) // "1"
	second, err := identity.ParseAuthority(data)
	check(t, err)
	return second
}

func TestJoinKeepsTheSecretsAndForbidsFounding(t *testing.T) {
	_, given := founded(t)
	dir := create(t, t.TempDir())
	_, err := dir.Join(given)
	check(t, err)
	resumed, err := dir.Found()
	check(t, err)
	if resumed.Token() != given.Token() || !dir.Shared() {
		t.Errorf("the same cluster: %t; shared: %t", resumed.Token() == given.Token(), dir.Shared())
	}
	wantMode(t, dir.file(authorityFile), 0o600)
}

func TestFounderMayBeGivenItsOwnToken(t *testing.T) {
	dir, own := founded(t)
	_, err := dir.Join(own)
	check(t, err)
	if dir.Shared() {
		t.Error("it would wait for a store that only it can found")
	}
}

func TestJoinLeavesAnotherClusterAlone(t *testing.T) {
	dir, own := founded(t)
	_, foreign := founded(t)
	_, err := dir.Join(foreign)
	wantError(t, err, "holds another cluster")
	kept, err := dir.Authority()
	check(t, err)
	if kept.Token() != own.Token() || dir.Shared() {
		t.Error("the folder has changed")
	}
}

func TestJoinSetsTheStoreAsideOnlyForALaterGeneration(t *testing.T) {
	dir, first := founded(t)
	second := secondGeneration(t, first)
	check(t, os.Mkdir(dir.Store(), 0o700))
	_, err := dir.Join(second)
	check(t, err)
	wantMode(t, dir.Store()+".before-1", 0o700)

	check(t, os.Mkdir(dir.Store(), 0o700))
	for _, given := range []*identity.Authority{second, first} { // a unit file may still have the old token
		used, err := dir.Join(given)
		check(t, err)
		if used.Generation() != 1 {
			t.Errorf("it went back to generation %d", used.Generation())
		}
		wantMode(t, dir.Store(), 0o700)
	}
}

func TestEraseTakesOnlyWhatShoalHasMade(t *testing.T) {
	dir, _ := founded(t)
	stays := map[string]bool{"store": false, "store.before-7": false, "store.copying": false, "store.backup": true}
	for name := range stays {
		check(t, os.Mkdir(dir.file(name), 0o700))
	}
	check(t, dir.Erase())
	for name, want := range stays {
		if exists(dir.file(name)) != want {
			t.Errorf("%s: want it to stay: %t", name, want)
		}
	}
	_, err := dir.Found()
	wantError(t, err, "was removed")
}

func TestRestoredFolderIsNotTakenForARemovedOne(t *testing.T) {
	dir, _ := founded(t)
	check(t, dir.Erase())
	key, err := identity.MarshalKey(identity.NewKey())
	check(t, err)
	_, err = Restore(dir.Path(), Keys{Node: key}, func(store string) error { return os.Mkdir(store, 0o700) })
	check(t, err)
	if dir.Removed() {
		t.Error("its manager would erase it")
	}
}
