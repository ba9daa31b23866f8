package engine

// Reads are ordered by when they began, but one that began earlier may ask the engine later. If
// it brings news while the other is under way, nothing says which of the two is right. To apply
// the other could take the mirror back, and so free a name that a container has just been given.

// noteNews tells the reads that began after by that it has changed what the mirror says of a container.
func (r *reads) noteNews(by *read, id string) {
	for _, other := range r.open {
		if other.began > by.began {
			if other.crossed == nil {
				other.crossed = map[string]bool{}
			}
			other.crossed[id] = true
		}
	}
}

// mayBeOlder reports whether what a read found may be older than what the mirror shows. A removal
// cannot be, since it is final.
func (r *read) mayBeOlder(id string, shown, found *Container) bool {
	return r.crossed[id] && !r.overtaken[id] && found != nil && differ(shown, found)
}

func differ(a, b *Container) bool { return a == nil || b == nil || a.checksum != b.checksum }
