package agent_test

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/internal/agent"
)

// plenty is for a host that answers, and so costs no time.
const plenty = 300

func TestHostAnswersWhetherOrNotAnythingListens(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	addr := listener.Addr().String()
	if !agent.HostAnswers(t.Context(), addr, plenty) {
		t.Error("a listener that accepts nothing is taken for silence")
	}
	_ = listener.Close()
	if !agent.HostAnswers(t.Context(), addr, plenty) {
		t.Error("a refusal is taken for silence")
	}
}

func TestFailureOfItsOwnIsNoAnswer(t *testing.T) {
	start := time.Now()
	if agent.HostAnswers(t.Context(), "no port", 2) {
		t.Error("an address that cannot be dialled answers")
	}
	if took := time.Since(start); took < 2*agent.ProbeInterval {
		t.Errorf("two probes took %s", took)
	}
}

func TestProbingEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	start := time.Now()
	if agent.HostAnswers(ctx, "no port", plenty) || time.Since(start) >= plenty*agent.ProbeInterval {
		t.Error("it went on probing")
	}
}
