package scheduler

import "slices"

// selectHost finds the node with the highest total. Among equals, one that has the image
// wins, and after that the first from the scheduler's turn on, wrapping round.
func (r *round) selectHost() {
	best, first := r.highestTotal(), r.firstInTurn()
	ties, winnerHasImage := 0, false
	for step := 0; step < len(r.totals) && (ties < 2 || !winnerHasImage); step++ {
		i := first + step
		if i >= len(r.totals) {
			i -= len(r.totals)
		}
		if r.totals[i] < best {
			continue
		}
		switch hasImage := r.fitting[i].HasImage(r.req.Image); {
		case ties == 0 || hasImage && !winnerHasImage:
			r.winner, winnerHasImage, ties = i, hasImage, 1
		case hasImage == winnerHasImage:
			ties++
		}
	}
	// A clear winner uses up nobody's turn. If it did, requests that are
	// pinned to one node would keep handing the next tie to its neighbour.
	if ties > 1 && !r.DryRun {
		r.scheduler.turn.Store(int64(r.places[r.winner]) + 1)
	}
}

// highestTotal is several times as fast as slices.Max, which has to handle NaN.
func (r *round) highestTotal() (highest float64) {
	for _, total := range r.totals {
		if total > highest {
			highest = total
		}
	}
	return highest
}

// firstInTurn returns the index of the first fitting node from the scheduler's turn on.
func (r *round) firstInTurn() int {
	// The search for fitting nodes began anywhere, and may have wrapped round.
	fromStart := func(place int) int { return (place - r.places[0] + len(r.nodes)) % len(r.nodes) }
	turn := int(r.scheduler.turn.Load()) % len(r.nodes)
	compare := func(place, target int) int { return fromStart(place) - target }
	i, _ := slices.BinarySearchFunc(r.places, fromStart(turn), compare)
	return i % len(r.places)
}
