package label

// Trial marks a volume that was made only to have an engine judge its options.
const Trial = "shoal.trial"

// MTU holds the size of the largest packet on a node's link to the others, where that is under UsualMTU.
const MTU = "shoal.mtu"

// UsualMTU is that of a node without the label, and what the overlay driver assumes.
const UsualMTU = 1500

// NetworkMode holds the network mode that a container asked for, where the engine had to be given another.
const NetworkMode = "shoal.network-mode"

// AddedRanges lists the IP ranges that an overlay network's request did not have, with commas between them.
const AddedRanges = "shoal.added-ranges"
