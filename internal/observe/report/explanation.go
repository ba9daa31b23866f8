// Package report has the documents that Shoal's own routes answer with. Their JSON is
// promised to other programs: fields may be added, and none renamed or removed.
package report

import "time"

// Explanation says where a container goes, or went, and why.
type Explanation struct {
	Container string `json:"container,omitempty"`
	Image     string `json:"image"`
	Strategy  string `json:"strategy"`
	// Node is the winner. If there is none, Refusal is the error that a create would get.
	Node    string   `json:"node,omitempty"`
	GPUs    []string `json:"gpus,omitempty"`
	Refusal string   `json:"refusal,omitempty"`
	// Reason says in a sentence what decided between the winner and the next best.
	Reason string `json:"reason,omitempty"`

	// Moves has what would move to the winner first.
	Moves []Moving `json:"moves,omitempty"`
	// Recorded is set for the decision that placed the container, and not for a dry run.
	Recorded  bool      `json:"recorded"`
	DecidedAt time.Time `json:"decidedAt"`

	// Examined counts the nodes that were looked at, and Fitting those that were scored.
	Examined int `json:"examined"`
	Fitting  int `json:"fitting"`
	// Nodes has the winner, the next best, and then the refused. A recorded decision
	// keeps only the first few of each kind.
	Nodes []Verdict `json:"nodes"`
	Notes []string  `json:"notes,omitempty"`
	Trace []Step    `json:"trace"`
}

// Verdict is one node's refusal, or its scores.
type Verdict struct {
	Node    string `json:"node"`
	Refusal string `json:"refusal,omitempty"`
	// LostOn is the tier in which the node fell behind the winner, if it did.
	LostOn string  `json:"lostOn,omitempty"`
	Scores []Score `json:"scores,omitempty"`
	// Total is the sum of the weighted scores whose tier is "weighted sum".
	Total float64 `json:"total"`
}

// Score is one priority's opinion of a node. Higher is better.
type Score struct {
	Priority string  `json:"priority"`
	Tier     string  `json:"tier"`
	Value    float64 `json:"value"`
	Weight   float64 `json:"weight"`
}

// Step is one part of a decision.
type Step struct {
	Name    string  `json:"name"`
	Seconds float64 `json:"seconds"`
}
