package agent

import (
	"errors"
	"time"

	"github.com/shoal-cluster/shoal/internal/agent/cargo"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

const (
	// beatInterval is how often an agent that is busy with a cargo says so.
	beatInterval = 200 * time.Millisecond
	// longestSilence is how long such an agent may say nothing before it counts as cut off.
	longestSilence = 20 * time.Second

	// relayedHeader marks the answer at logsPath as the engine's, whatever its status.
	relayedHeader = "Shoal-Relayed"
)

var (
	// ErrSource marks the failure of a transfer at the node that sends, or on the way from there to the target.
	ErrSource = errors.New("the source failed")
	// ErrTarget marks the failure of a transfer at the node that receives.
	ErrTarget = errors.New("the target failed")
	// ErrLogsUnreadable means that a container has run, and that its engine does not give back what it wrote.
	ErrLogsUnreadable = cargo.ErrLogsUnreadable
)

// Node has the ID of a node and the address of its agent.
type Node struct {
	ID   string `json:"id"`
	Addr string `json:"addr"`
}

type (
	// Cargo names a volume, or gives the engine's ID of a container that is not running. Exactly one field is set.
	Cargo = cargo.Cargo
	// Weight says how much there is to carry.
	Weight = cargo.Weight
)

type weighQuestion struct {
	Cargo Cargo `json:"cargo"`
	Limit int64 `json:"limit"`
}

// ticketQuestion says what a ticket is for.
type ticketQuestion struct {
	Cargo    Cargo  `json:"cargo"`
	SkipLogs bool   `json:"skipLogs"`
	Holder   string `json:"holder"` // a node's ID
}

type fetchQuestion struct {
	From   Node   `json:"from"`
	Ticket string `json:"ticket"`
	Into   Cargo  `json:"into"`
	Move   string `json:"move"`
}

// report is a line of the answer to a question about cargo. One comes every beatInterval, and the last has either an
// answer or a failure.
type report[Answer any] struct {
	Bytes   int64    `json:"bytes"`
	Answer  *Answer  `json:"answer,omitempty"`
	Failure *failure `json:"failure,omitempty"`
}

// failure is an error on its way to another process.
type failure struct {
	Message        string `json:"message"`
	AtSource       bool   `json:"atSource,omitempty"`
	LogsUnreadable bool   `json:"logsUnreadable,omitempty"`
}

func failureOf(err error) *failure {
	return &failure{err.Error(), errors.Is(err, ErrSource), errors.Is(err, ErrLogsUnreadable)}
}

func (f *failure) err() error {
	err := errors.New(f.Message)
	if f.AtSource {
		err = fault.Also(err, ErrSource)
	}
	if f.LogsUnreadable {
		err = fault.Also(err, ErrLogsUnreadable)
	}
	return err
}
