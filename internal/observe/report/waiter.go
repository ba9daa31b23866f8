package report

import "time"

// Waiter is a create that waits for room.
type Waiter struct {
	Name   string    `json:"name,omitempty"`
	Image  string    `json:"image"`
	Since  time.Time `json:"since"`
	Until  time.Time `json:"until"`
	Reason string    `json:"reason"`
}
