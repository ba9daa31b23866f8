package node

// A Request is a container to be placed, and the conditions on where.
type Request struct {
	Container
	Image Image

	// Strategy, if set, takes the place of the scheduler's own.
	Strategy string
	// Spread has the node labels over whose values the container's group is to be
	// spread. The key "node" means the nodes themselves.
	Spread []string

	Constraints  []Expression // on the node's name and labels
	Affinities   []Expression // on the node's containers and images
	Whitelists   []Expression // each a list of the node names allowed
	Dependencies []Dependency
	Requirements []Requirement

	// Preferred has the IDs of the nodes to choose if they fit, such as those of
	// the container's group. Only soft expressions count for more.
	Preferred map[string]bool
	// Caches has, by node ID, how many of the container's caches a node has already. It only
	// chooses among the nodes that all priorities leave equal.
	Caches map[string]int

	// AllowFailing lets the container go to a node that is Failing.
	AllowFailing bool

	Platform   Platform // an empty field accepts any
	APIVersion string   // the oldest Docker API that will do; empty accepts any
	APIFeature string   // the option that needs APIVersion, to name in a refusal
}

// An Image is what a container is made from.
type Image struct {
	Name string // as the user wrote it
	Size int64  // in bytes; 0 if unknown
	// Refs are what to look for among those given to [Node.SetImages]; any one will
	// do. If there are none, Name is looked for.
	Refs []string
}

// A Dependency is a container that must be on the same node.
type Dependency struct {
	Name string // as the user wrote it, to name in a refusal
	ID   string // in full; if empty, the container is looked up by Name
}

// A Requirement is a hard rule of the caller's own. It is always enforced.
type Requirement struct {
	// Unmet says why a node was refused. It is in the past tense, so that it
	// reads right after any count: "failed this create".
	Unmet string

	// Transient is set if the verdict changes as containers come and go. The
	// requirement is then the last thing that is held against a node.
	Transient bool

	// Met may be asked about a node more than once in one decision. It must
	// be quick and give the same answer each time.
	Met func(*Node) bool

	// Key, if set, lets Met's answer for a node be remembered until that node changes.
	// Requirements that have the same Key must give the same answers.
	Key string
}
