package label

// Client is on a container that may bind a port to loopback. It holds the ID of the manager on
// whose machine the container's client ran, or else "remote".
const Client = "shoal.client"
