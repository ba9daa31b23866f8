package present

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// The digits of three IDs: an engine's, the one by which clients know that, and one that has never moved.
var local, public, unmoved = strings.Repeat("a1", 32), strings.Repeat("b2", 32), strings.Repeat("c3", 32)

func TestOnlyTheIDsOfMovedThingsAreReplaced(t *testing.T) {
	var ids IDs
	ids.Set(local, public)
	ids.Set(unmoved, unmoved)
	ids.Set(":", public)
	spell := strings.NewReplacer("LOCAL", local, "PUBLIC", public, "UNMOVED", unmoved).Replace
	for text, want := range map[string]string{
		"":                                  "",
		"LOCAL":                             "PUBLIC",
		`{"LOCAL":"container:LOCAL"}`:       `{"PUBLIC":"container:PUBLIC"}`,
		"UNMOVED, LOCAL and PUBLIC":         "UNMOVED, PUBLIC and PUBLIC",
		"/containers/LOCAL/LOCAL-json.log":  "/containers/LOCAL/LOCAL-json.log",
		"fLOCAL":                            "fLOCAL",
		"container LOCAL is not running: é": "container PUBLIC is not running: é",
	} {
		if got := ids.Replace(spell(text)); got != spell(want) {
			t.Errorf("%s becomes %s, want %s", text, got, want)
		}
	}
}

func TestAliasOutlastsItsObjectForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ids IDs
		ids.Set(local, public)
		ids.Forget(local)
		time.Sleep(aliasLife - time.Second)
		if got := ids.Public(local); got != public {
			t.Errorf("a late event would show %s", got)
		}
		time.Sleep(2 * time.Second)
		if got := ids.Public(local); got != local || len(ids.public) > 0 {
			t.Errorf("it is still known as %s, among %d", got, len(ids.public))
		}
	})
}

// A saved view may lack a container that the next reading of the engine has.
func TestAliasStaysIfItsObjectIsSeenAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ids IDs
		ids.Set(local, public)
		ids.Forget(local)
		ids.Set(local, public)
		time.Sleep(2 * aliasLife)
		if got := ids.Public(local); got != public {
			t.Errorf("it is known as %s", got)
		}
	})
}
