package report

// Move is one step of a rebalance.
type Move struct {
	Container string `json:"container"`
	SwarmID   string `json:"swarmId"`
	From      string `json:"from"`
	To        string `json:"to"`
}

// Adoption answers a request to adopt a container.
type Adoption struct {
	Warnings []string `json:"warnings"`
}
