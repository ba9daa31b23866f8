package discovery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// maxEngines keeps a typo in a range from filling the memory. An engine counts each time
// that it is named, so that a repeated range cannot take minutes either.
const maxEngines = 1 << 16

// nodes is a Source that never changes.
type nodes []Entry

func parseList(list string) (Source, error) {
	var engines engineSet
	if err := engines.addList(list); err != nil {
		return nil, err
	}
	if len(engines.entries) == 0 {
		return nil, errors.New("the list of engines is empty: write it as HOST:PORT,HOST:PORT")
	}
	return nodes(engines.entries), nil
}

func (n nodes) Watch(ctx context.Context, update func([]Entry)) error {
	update(slices.Clone(n))
	<-ctx.Done()
	return nil
}

// engineSet collects engines in the order of their first mention.
type engineSet struct {
	entries []Entry
	seen    map[string]bool
	named   int
}

// addList adds entries that are separated by commas.
func (s *engineSet) addList(list string) error {
	for entry := range strings.SplitSeq(list, ",") {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		if len(entry) > maxAddressLength { // before a range multiplies it
			return errLongAddress
		}
		if scheme, _ := cutScheme(entry); scheme != "" {
			return schemeError(scheme)
		}
		if strings.Contains(entry, "@") {
			return errors.New("an engine's address has no @: if this is a join URL, begin it with gossip://")
		}
		if err := s.add(entry); err != nil {
			return fmt.Errorf("engine %s: %w", quote(entry), err)
		}
	}
	return nil
}

func (s *engineSet) add(entry string) error {
	expanded, err := expandRange(entry)
	if err != nil {
		return err
	}
	if s.named += len(expanded); s.named > maxEngines {
		return fmt.Errorf("it takes the list past the limit of %d engines", maxEngines)
	}
	if s.seen == nil {
		s.seen = map[string]bool{}
	}
	for _, text := range expanded {
		addr, err := parseHostPort(text)
		if err != nil {
			return err
		}
		if !s.seen[addr] {
			s.seen[addr] = true
			s.entries = append(s.entries, Entry{Addr: addr})
		}
	}
	return nil
}
