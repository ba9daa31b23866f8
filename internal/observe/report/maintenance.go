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

// Finding is something that is wrong with a cluster.
type Finding struct {
	// Check names the kind of fault, such as gossip-udp.
	Check string `json:"check"`
	// Subject is the node, manager, context or flag at fault, if there is one.
	Subject string `json:"subject,omitempty"`
	Problem string `json:"problem"`
	Remedy  string `json:"remedy"`
}
