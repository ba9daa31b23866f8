package report

// Finding is something that is wrong with a cluster.
type Finding struct {
	// Check names the kind of fault, such as gossip-udp.
	Check string `json:"check"`
	// Subject is the node, manager, context or flag at fault, if there is one.
	Subject string `json:"subject,omitempty"`
	Problem string `json:"problem"`
	Remedy  string `json:"remedy"`
}
