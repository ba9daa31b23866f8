package identity

import (
	"bytes"
	"testing"
	"time"
)

func TestGenerationRisesThoughTheClockWasSetBack(t *testing.T) {
	now := time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	second := newAuthority(t).NextGeneration(now)
	if third := second.NextGeneration(now.AddDate(-60, 0, 0)); third.Generation() <= second.Generation() {
		t.Errorf("generation %d follows %d", third.Generation(), second.Generation())
	}
}

func TestAuthorityThatIsCutShortIsNotOfTheFirstGeneration(t *testing.T) {
	file, err := newAuthority(t).NextGeneration(time.Unix(1, 0)).Marshal()
	if err != nil {
		t.Fatal(err)
	}
	for end := range len(bytes.TrimSpace(file)) {
		if a, err := ParseAuthority(file[:end]); err == nil {
			t.Fatalf("%d of %d bytes are an authority of generation %d", end, len(file), a.Generation())
		}
	}
}
