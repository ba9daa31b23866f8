// Package label names the labels that mean something to Shoal.
package label

// Labels of containers.
const (
	// Node shows the name of the container's node. It is added to what an
	// engine reports and never stored, so it cannot go stale.
	Node = "shoal.node"
	// Passport holds what a manager has signed about the container.
	Passport = "shoal.passport"
	// Asked holds what Shoal has changed in the container's request, so that clients can be shown what they asked for.
	Asked = "shoal.asked"
	// CPUs records that --cpu-shares stands for this number of CPUs.
	CPUs = "shoal.cpus"

	// Image holds the image that was asked for, where the engine had to be given its ID instead. It is not part of
	// Asked, since managers of the first release write and read it too.
	Image = "shoal.image"

	// Strategy names the strategy for one container.
	Strategy = "shoal.strategy"
	// Spread lists, with commas, the node labels to spread the container's group over.
	Spread = "shoal.spread"
	// Group names that group, in place of the Compose service or the image.
	Group = "shoal.group"
	// Wait is how long a create may wait for room.
	Wait = "shoal.wait"

	// Fence, if true, has a container stopped before a replacement is started.
	Fence = "shoal.fence"
	// Volumes, if Disposable, lets a container be rescheduled without its data.
	Volumes    = "shoal.volumes"
	Disposable = "disposable"
	// Replaces holds the ID of the container that this one was made to replace.
	Replaces = "shoal.replaces"

	// Socket says what a bind of the Docker socket leads to. Without it, that is the cluster, within limits.
	Socket         = "shoal.socket"
	ReadOnlySocket = "read-only"
	NodeSocket     = "node"
	FullSocket     = "full"

	// Client is on a container that may bind a port to loopback. It holds the ID of the manager on
	// whose machine the container's client ran, or else "remote".
	Client = "shoal.client"

	// SwarmID identifies a container whichever node it is on.
	SwarmID = "com.docker.swarm.id"
	// Constraints, Affinities and Whitelists hold JSON arrays of expressions.
	Constraints = "com.docker.swarm.constraints"
	Affinities  = "com.docker.swarm.affinities"
	Whitelists  = "com.docker.swarm.whitelists"
	// Reschedule holds a JSON array of one policy.
	Reschedule = "com.docker.swarm.reschedule-policies"
)

var (
	// Hidden are the labels of containers that clients are not shown, nor in an image that was committed from one.
	Hidden = []string{Passport, Asked, Image, CPUs, Client}
	// Added are the labels that only a manager gives to a container. A request has them only if it was copied.
	Added = append([]string{Node, SwarmID, Replaces}, Hidden...)
	// Own are all the labels of containers that Shoal reads. It does not believe them of an image.
	Own = append([]string{
		Constraints, Affinities, Whitelists, Reschedule, Strategy, Spread, Group, Wait, Fence, Volumes, Socket,
	}, Added...)
)

// Labels of networks and volumes.
const (
	// NetworkID holds the ID that a network had before it was moved, by which clients still know it.
	NetworkID = "shoal.network-id"
	// NetworkCreated holds the time at which a network that has been moved was first created.
	NetworkCreated = "shoal.network-created"
	// AddedRanges lists, with commas, the IP ranges that Shoal added to the request for an overlay network.
	AddedRanges = "shoal.added-ranges"
	// NetworkAsked holds, as JSON, the settings that Shoal changed to make a network an overlay.
	NetworkAsked = "shoal.network-asked"
	// Move holds the ID of the move that made a volume.
	Move = "shoal.move"
	// Scope, if NodeScope, makes a cache volume: a separate one on each node that needs it.
	Scope     = "shoal.scope"
	NodeScope = "node"
	// VolumeCreated holds when a volume that has moved was first created.
	VolumeCreated = "shoal.volume-created"
	// Trial marks a volume that was made only to have an engine validate its options.
	Trial = "shoal.trial"
)

// Labels that other tools set.
const (
	ComposeProject = "com.docker.compose.project"
	ComposeService = "com.docker.compose.service"
	ComposeNumber  = "com.docker.compose.container-number"
	ComposeOneOff  = "com.docker.compose.oneoff"
	// ComposeReplace marks a container that is made while the one that it replaces still exists.
	ComposeReplace = "com.docker.compose.replace"

	TestcontainersRun = "org.testcontainers.sessionId"
	// TestcontainersReaper marks the container that removes what a run leaves behind.
	TestcontainersReaper = "org.testcontainers.ryuk"
	// AnonymousVolume marks the volumes that a prune takes by default.
	AnonymousVolume = "com.docker.volume.anonymous"
)

// Labels of nodes.
const (
	// Platforms lists, with commas, the platforms that a node emulates.
	Platforms = "shoal.platforms"
	// GPUs counts or lists a node's GPUs.
	GPUs = "shoal.gpus"
	// MTU holds the size of the largest packet on a node's link to the others, if that is less than UsualMTU.
	MTU = "shoal.mtu"
	// Routes lists, with commas, the IPv4 ranges that a node has routes to. Managers take it out of the node's labels.
	Routes = "shoal.routes"
)

// UsualMTU is the MTU of a node without the label, and what the overlay driver assumes.
const UsualMTU = 1500
