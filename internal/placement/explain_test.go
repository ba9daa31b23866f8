package placement

import (
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

func TestEveryTierHasWords(t *testing.T) {
	for _, tier := range strategy.Tiers() {
		verdicts := []scheduler.Verdict{{Node: "n1"}, {Node: "n2", LostOn: tier}}
		reason := reasonFor(&scheduler.Decision{Fitting: 2, Verdicts: verdicts})
		words, named := strings.CutPrefix(reason, "Decided by "+string(tier)+": ")
		if !named || !strings.Contains(words, "n1") || !strings.Contains(words, "n2") || strings.Contains(words, "%!") {
			t.Errorf("the reason for the tier %q is %q", tier, reason)
		}
	}
}
