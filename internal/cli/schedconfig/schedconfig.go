// Package schedconfig reads the YAML file of --scheduler-config. It refuses whatever
// it would have to ignore or guess at, and says on which line.
package schedconfig

import (
	"strconv"

	"github.com/shoal-cluster/shoal/scheduler"
)

// Load returns base with the priorities, extenders and percentage that the file sets.
func Load(path string, base scheduler.Config) (scheduler.Config, error) {
	root, err := readDocument(path)
	if err != nil {
		return scheduler.Config{}, err
	}
	config := base
	_, err = root.mapping(fields{
		"priorities":               into(&config.Priorities, listOf(priority)),
		"extenders":                into(&config.Extenders, listOf(extender)),
		"percentageOfNodesToScore": into(&config.PercentageOfNodesToScore, percentage),
	})
	return config, err
}

func priority(v value, earlier []scheduler.WeightedPriority) (p scheduler.WeightedPriority, err error) {
	weight := 1.0
	given, err := v.mapping(fields{"name": into(&p.Name, text), "weight": into(&weight, number)})
	if err != nil {
		return p, err
	}
	// First without its weight, so that each mistake is blamed on its own line.
	if err := given.at("name").vet(scheduler.Config{Priorities: append(earlier, p)}); err != nil {
		return p, err
	}
	p.Weight = weight
	return p, given.at("weight").vet(scheduler.Config{Priorities: []scheduler.WeightedPriority{p}})
}

func percentage(v value) (int, error) {
	n, err := strconv.Atoi(v.Value)
	if err != nil {
		return 0, v.want("a whole number from 0 to 100")
	}
	return n, v.vet(scheduler.Config{PercentageOfNodesToScore: n})
}

// vet blames v for what the scheduler has against config, so that its rules stay in one place.
func (v value) vet(config scheduler.Config) error {
	if _, err := scheduler.New(config); err != nil {
		return v.errorf("%w", err)
	}
	return nil
}
