package ui

import (
	"crypto/rand"
	"crypto/subtle"
	"io"
	"net/http"
	"sync"
)

// auth keeps out the other users of the machine, and the pages of other sites.
//
// The link that is printed has a ticket, which works only once because it stays in the browser's history. The
// browser trades the ticket for the session token. It sends the token in a header, because a cookie would also
// go to every other server on loopback.
type auth struct {
	token  string
	invite func(ticket string)

	mu     sync.Mutex
	ticket string
}

// newTicket replaces the ticket, and invites a browser with the new one.
func (a *auth) newTicket() {
	a.ticket = rand.Text()
	a.invite(a.ticket)
}

func (a *auth) signIn(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !hasBearer(r, a.ticket) {
		http.Error(w, "this link has been used", http.StatusUnauthorized)
		return
	}
	a.newTicket()
	_, _ = io.WriteString(w, a.token) // a browser that has gone needs a new link
}

func (a *auth) require(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !hasBearer(r, a.token) {
			http.Error(w, "open the link that `shoal ui` printed", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func hasBearer(r *http.Request, secret string) bool {
	return subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+secret)) == 1
}
