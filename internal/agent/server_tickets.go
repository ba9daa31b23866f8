package agent

import (
	"crypto/rand"
	"errors"
	"maps"
	"sync"
	"time"
)

const (
	ticketLife = time.Minute
	maxTickets = 4096
)

var errNoTicket = errors.New("it has no ticket for this node: a ticket is good once, for a minute, and until a restart")

type ticket struct {
	ticketQuestion
	expires time.Time
}

// tickets are a manager's grants for other nodes to fetch cargo from this one. The zero value is ready, and is safe for
// concurrent use.
type tickets struct {
	mu   sync.Mutex
	open map[string]ticket // by their secrets
}

func (t *tickets) issue(question ticketQuestion, now time.Time) (secret string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open == nil {
		t.open = map[string]ticket{}
	}
	maps.DeleteFunc(t.open, func(_ string, old ticket) bool { return !now.Before(old.expires) })
	if len(t.open) >= maxTickets {
		return "", errors.New("too many transfers are waiting to begin")
	}
	secret = rand.Text()
	t.open[secret] = ticket{question, now.Add(ticketLife)}
	return secret, nil
}

func (t ticket) admits(node string, now time.Time) bool {
	return t.Holder == node && now.Before(t.expires)
}

// expect fails unless the node holds some ticket.
func (t *tickets) expect(node string, now time.Time) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, open := range t.open {
		if open.admits(node, now) {
			return nil
		}
	}
	return errNoTicket
}

// redeem uses a ticket up.
func (t *tickets) redeem(secret, node string, now time.Time) (ticket, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	found := t.open[secret]
	if !found.admits(node, now) {
		return ticket{}, errNoTicket
	}
	delete(t.open, secret)
	return found, nil
}
