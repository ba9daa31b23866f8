package node

import "math"

const nanosPerCPU = 1_000_000_000

// Resources is an amount of CPU and memory.
type Resources struct {
	NanoCPUs int64 // in billionths of a CPU
	Memory   int64 // in bytes
}

// Overcommit returns the capacity of a machine that has r and may promise the
// given fraction more, or less if it is negative. As in Classic Swarm, only
// whole percents and whole CPUs count: 5% adds no CPU to fewer than twenty.
func (r Resources) Overcommit(fraction float64) Resources {
	// Round before truncating, since 0.29 * 100 falls just short of 29.
	percent := int64(math.Round(fraction*1e6)) / 1e4
	cpus := r.NanoCPUs / nanosPerCPU
	return r.Plus(Resources{
		NanoCPUs: cpus * percent / 100 * nanosPerCPU,
		Memory:   r.Memory * percent / 100,
	})
}

// Plus returns the sum of two amounts.
func (r Resources) Plus(o Resources) Resources {
	return Resources{NanoCPUs: r.NanoCPUs + o.NanoCPUs, Memory: r.Memory + o.Memory}
}

func (r Resources) minus(o Resources) Resources {
	return Resources{NanoCPUs: r.NanoCPUs - o.NanoCPUs, Memory: r.Memory - o.Memory}
}
