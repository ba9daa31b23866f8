package passport

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

const key Key = "key"

func moved() Passport {
	at := time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC)
	return Passport{Powers: "p", Past: &Past{
		ID: "id", Created: at, Move: "m", From: "n1", Original: "o",
		Exit:      &Exit{ExitCode: 137, Error: "a b", OOMKilled: true, StartedAt: at, FinishedAt: at},
		Host:      map[string]json.RawMessage{"NetworkMode": json.RawMessage(`"back"`)},
		Anonymous: []string{"v"}, AutoRemove: true,
	}}
}

func TestPassportIsReadAsItWasSigned(t *testing.T) {
	for _, p := range []Passport{{}, {Powers: "p"}, moved()} {
		if diff := cmp.Diff(&p, key.Read(key.Sign(p, "n2"), "n2")); diff != "" {
			t.Errorf("(-signed +read):\n%s", diff)
		}
	}
}

// Engines keep labels from release to release, so this text must never be changed.
func TestLabelOfAnEarlierReleaseIsStillRead(t *testing.T) {
	const at = `"2026-01-02T03:04:05.000000006Z"`
	const label = `oyoKFKaKaEPvCpDrx6ke1A {"powers":"p","past":{"id":"id","created":` + at +
		`,"move":"m","from":"n1","original":"o","exit":{"ExitCode":137,"Error":"a b","OOMKilled":true,"StartedAt":` + at +
		`,"FinishedAt":` + at + `},"host":{"NetworkMode":"back"},"anonymous":["v"],"autoRemove":true}}`
	if diff := cmp.Diff(new(moved()), key.Read(label, "n2")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestPassportHoldsOnlyForItsClusterAndItsNode(t *testing.T) {
	for _, p := range []Passport{{}, moved()} {
		label := key.Sign(p, "n2")
		for name, read := range map[string]*Passport{
			"another node":    key.Read(label, "n3"),
			"another cluster": Key("other").Read(label, "n2"),
			"no key":          Key("").Read(label, "n2"),
		} {
			if read != nil {
				t.Errorf("%s accepts %s", name, label)
			}
		}
	}
}

func TestEmptyKeySignsAndAcceptsNothing(t *testing.T) {
	var none Key
	if label := none.Sign(moved(), "n2"); label != "" {
		t.Errorf("it signs %s", label)
	}
	if none.Read(none.signature("", "n2")+" ", "n2") != nil {
		t.Error("it accepts a signature that anybody can make")
	}
}

func TestNoByteOfALabelCanChange(t *testing.T) {
	label := key.Sign(moved(), "n2")
	for i := range len(label) {
		flipped := []byte(label)
		flipped[i] ^= 1
		for _, changed := range []string{string(flipped), label[:i], label[:i] + label[i+1:], label + label[i:]} {
			if key.Read(changed, "n2") != nil {
				t.Errorf("accepted %s", changed)
			}
		}
	}
}

func FuzzRead(f *testing.F) {
	signed := map[string]bool{key.Sign(Passport{}, "n2"): true, key.Sign(moved(), "n2"): true}
	for label := range signed {
		f.Add(label)
		f.Add(strings.TrimSpace(label) + " {}")
	}
	f.Add("")
	f.Fuzz(func(t *testing.T, label string) {
		if accepted := key.Read(label, "n2") != nil; accepted != signed[label] {
			t.Errorf("%q is accepted: %t", label, accepted)
		}
	})
}
