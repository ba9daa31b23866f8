package spec

import (
	"cmp"
	"math"
	"strconv"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

const (
	// sharesOfWholeNode is the weight given to a container that has every CPU.
	sharesOfWholeNode = 1024
	// maxShares is the most that Linux takes.
	maxShares = 1 << 18
	// maxHeld is more memory or CPU than any node has, but small enough that a node's total cannot overflow. An
	// engine accepts any limit, and some tools write the largest integer to mean no limit.
	maxHeld = 1 << 48

	defaultCPUPeriod = 100_000
	nano             = 1e9
)

// Reservation is the CPU and memory that a container holds on its node.
type Reservation struct{ NanoCPUs, Memory int64 }

// Rules say which of a container's limits are reservations.
type Rules struct {
	// Classic takes any --cpu-shares for a number of CPUs, and ignores
	// --memory-reservation.
	Classic bool
}

// Reservation returns what the container will hold.
func (c *Container) Reservation() Reservation { return c.rules.reserve(c.Limits(), c.cpus) }

// Reserved returns what an existing container holds, or would with other
// limits, on an engine with the given number of CPUs.
func (r Rules) Reserved(limits engine.Limits, labels map[string]string, engineCPUs int) Reservation {
	held := r.reserve(limits, r.CPUsInShares(limits, labels, engineCPUs))
	return Reservation{NanoCPUs: min(held.NanoCPUs, maxHeld), Memory: min(held.Memory, maxHeld)}
}

// CPUsInShares returns how many CPUs an existing container's shares stand for. It is zero
// if they are a plain weight.
func (r Rules) CPUsInShares(limits engine.Limits, labels map[string]string, engineCPUs int) int64 {
	if r.Classic || madeByClassic(labels) {
		return min(max(limits.CPUShares, 0), maxShares) * int64(engineCPUs) / sharesOfWholeNode
	}
	cpus, _ := strconv.ParseInt(labels[label.CPUs], 10, 32)
	// The label outlives an update of the shares.
	if cpus <= 0 || limits.CPUShares != sharesFor(cpus, engineCPUs) {
		return 0
	}
	return cpus
}

func (r Rules) reserve(limits engine.Limits, cpusFromShares int64) Reservation {
	reserved := Reservation{NanoCPUs: cpusFromShares * nano, Memory: max(limits.Memory, 0)}
	if limits.MemoryReservation > 0 && !r.Classic {
		reserved.Memory = limits.MemoryReservation
	}
	switch {
	case limits.NanoCPUs > 0:
		reserved.NanoCPUs = limits.NanoCPUs
	case limits.CPUQuota > 0:
		period := cmp.Or(max(limits.CPUPeriod, 0), defaultCPUPeriod)
		quota := math.Round(float64(limits.CPUQuota) * nano / float64(period))
		reserved.NanoCPUs = int64(min(quota, math.MaxInt32*nano))
	}
	return reserved
}

// readCPUShares reads the shares as a number of CPUs in Classic mode. It does the same if a label says so, as in
// the request that replaces a container which was created in that mode.
func (c *Container) readCPUShares() {
	shares := c.Host.CPUShares
	switch asCPUs := strconv.FormatInt(shares, 10); {
	case shares < 1:
	case c.rules.Classic || c.Labels[label.CPUs] == asCPUs:
		c.cpus, c.Labels[label.CPUs] = min(shares, maxShares), asCPUs
	case madeByClassic(c.Labels): // The request has a Swarm ID without Shoal's mark.
		c.Labels[label.CPUs] = "0"
	}
}

// sharesFor returns the weight that is worth cpus of an engine's CPUs, rounded up.
func sharesFor(cpus int64, engineCPUs int) int64 {
	total := int64(max(engineCPUs, 1))
	return (cpus*sharesOfWholeNode + total - 1) / total
}

// Updated returns the limits that an update leaves. A zero changes nothing.
func Updated(limits, update engine.Limits) engine.Limits {
	return engine.Limits{
		Memory:            cmp.Or(update.Memory, limits.Memory),
		MemoryReservation: cmp.Or(update.MemoryReservation, limits.MemoryReservation),
		NanoCPUs:          cmp.Or(update.NanoCPUs, limits.NanoCPUs),
		CPUQuota:          cmp.Or(update.CPUQuota, limits.CPUQuota),
		CPUPeriod:         cmp.Or(update.CPUPeriod, limits.CPUPeriod),
		CPUShares:         cmp.Or(update.CPUShares, limits.CPUShares),
	}
}

func (c *Container) checkGPUs() error {
	for _, r := range c.Host.DeviceRequests {
		if engine.IsGPURequest(r) && r.Count != 0 && len(r.DeviceIDs) > 0 {
			return fault.Invalid("cannot set both Count and DeviceIDs on device request")
		}
	}
	return nil
}

// UseGPUs turns each request for a number of GPUs, or for all, into a request for specific devices. An engine
// would otherwise give every container the same ones. In ids, the devices that the container asked for by name
// come first.
func (c *Container) UseGPUs(ids []string) {
	if len(ids) == 0 || len(c.Host.DeviceRequests) == 0 {
		return
	}
	counted := ids[max(len(ids)-engine.GPUsOf(c.Host.DeviceRequests).Count, 0):]
	c.editHostList("DeviceRequests", func(i int, request *rawjson.Object) {
		if r := c.Host.DeviceRequests[i]; engine.IsGPURequest(r) && r.Count != 0 {
			given := ids
			if r.Count > 0 && r.Count <= len(counted) {
				given, counted = counted[:r.Count], counted[r.Count:]
			}
			request.Set("Count", "0")
			request.Set("DeviceIDs", rawjson.Encode(given))
		}
	})
}
