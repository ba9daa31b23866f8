package datadir

import (
	"os"
	"testing"

	"github.com/shoal-cluster/shoal/internal/store/identity"
)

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
