package ui

import (
	"crypto/rand"
	"crypto/subtle"
	"io"
	"net/http"
	"sync"
)

// door keeps out the other users of the machine, and the pages of other sites.
//
// A browser trades a ticket, which stays in its history, for the pass. It sends that in a
// header and not as a cookie, which every other server on loopback would be sent too.
type door struct {
	pass   string
	invite func(ticket string)

	mu     sync.Mutex
	ticket string
}

func newDoor(invite func(ticket string)) *door {
	d := &door{pass: rand.Text(), ticket: rand.Text(), invite: invite}
	invite(d.ticket)
	return d
}

func (d *door) admit(w http.ResponseWriter, r *http.Request) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !bears(r, d.ticket) {
		http.Error(w, "this link has been used", http.StatusUnauthorized)
		return
	}
	d.ticket = rand.Text()
	d.invite(d.ticket)
	_, _ = io.WriteString(w, d.pass) // a browser that has gone needs a new link
}

func (d *door) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !bears(r, d.pass) {
			http.Error(w, "open the link that `shoal ui` printed", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func bears(r *http.Request, secret string) bool {
	return subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+secret)) == 1
}
