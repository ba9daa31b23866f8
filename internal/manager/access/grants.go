package access

import (
	"cmp"
	"context"
	"crypto/x509"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

const longestLife = 10 * 365 * 24 * time.Hour

var (
	// contextName is docker's rule for such names, limited to the 64 characters of a certificate's common name.
	contextName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.+-]{1,63}$`)
	hostName    = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,63}(\.[a-zA-Z0-9_-]{1,63}){0,9}$`)
)

// Issue makes a context. Only the primary can.
func (g *Gate) Issue(ctx context.Context, request report.ContextRequest) (issued report.IssuedContext, err error) {
	key, err := x509.ParsePKIXPublicKey(request.PublicKey)
	switch {
	case !contextName.MatchString(request.Name) || request.Name == "default":
		return issued, fault.Invalid("%q cannot name a context: use 2 to 64 letters, digits and _.+-, "+
			"with a letter or digit first, and not docker's own \"default\"", request.Name)
	case request.Seconds < 1 || request.Seconds > int64(longestLife.Seconds()):
		return issued, fault.Invalid("a context lasts from a second to ten years (--ttl)")
	case err != nil:
		return issued, fault.Invalid("the public key cannot be read: %v", err)
	}

	g.issuing.Lock()
	defer g.issuing.Unlock()
	if _, taken := g.named(request.Name); taken {
		return issued, fault.Conflict("there is a context named %s already: "+
			"choose another name, or first run `shoal context revoke %[1]s`", request.Name)
	}
	now := time.Now().UTC().Truncate(time.Second) // A certificate's dates are in whole seconds.
	expires := now.Add(time.Duration(request.Seconds) * time.Second)
	grant := store.Grant{Name: request.Name, ReadOnly: request.ReadOnly, Issued: now, Expires: expires}
	if grant.Address, err = g.completeAddress(request.Address); err != nil {
		return issued, err
	}
	authority, err := g.config.Authority()
	if err != nil {
		return issued, err
	}
	certificate, err := authority.IssueClient(grant.Name, key, grant.Expires)
	if err != nil {
		return issued, err
	}
	grant.Serial = certificate.SerialNumber.String()
	if err := g.config.Store.Access.PutGrant(ctx, grant); err != nil {
		return issued, err
	}
	ca := authority.Certificate().Raw
	return report.IssuedContext{Context: describe(grant), Certificate: certificate.Raw, CA: ca}, nil
}

// completeAddress opens the gate's port, and returns the address that a new context will dial. If
// the given address lacks a host or a port, the gate's own is used.
func (g *Gate) completeAddress(address string) (string, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
	}
	ip, ipErr := netip.ParseAddr(host)
	number, portErr := strconv.ParseUint(cmp.Or(port, "1"), 10, 16)
	validHost := host == "" || hostName.MatchString(host) || ipErr == nil && ip.Zone() == ""
	if !validHost || ip.IsUnspecified() || portErr != nil || number == 0 {
		return "", fault.Invalid("%q is no HOST or HOST:PORT that a client can dial (--address)", address)
	}
	if host == "" {
		if ip, err = g.config.Advertise(); err != nil {
			return "", fault.Invalid("this manager cannot tell its own address, so give one with --address: %v", err)
		}
		host = ip.String()
	}
	own, err := g.open()
	if err != nil {
		return "", fault.Unavailable("the manager cannot listen for contexts: %v", err)
	}
	return net.JoinHostPort(host, cmp.Or(port, strconv.Itoa(own))), nil
}

// Revoke ends a context, and cuts off its holder's open requests. Only the primary can.
func (g *Gate) Revoke(ctx context.Context, name string) error {
	return g.change(name, func(grant store.Grant) error { return g.config.Store.Access.RevokeGrant(ctx, grant) })
}

// Reinstate lets a context work again that a restore or a recovery has suspended. Only the primary can.
func (g *Gate) Reinstate(ctx context.Context, name string) error {
	return g.change(name, func(grant store.Grant) error {
		grant.Suspended = false
		return g.config.Store.Access.PutGrant(ctx, grant)
	})
}

func (g *Gate) change(name string, write func(store.Grant) error) error {
	g.issuing.Lock()
	defer g.issuing.Unlock()
	grant, found := g.named(name)
	if !found {
		return fault.NotFound("there is no context named %s: see `shoal context ls`", name)
	}
	return write(grant)
}

// List returns the contexts that have not been revoked, ordered by name.
func (g *Gate) List() []report.Context {
	contexts := []report.Context{}
	for _, grant := range g.config.Store.Access.Grants() {
		contexts = append(contexts, describe(grant))
	}
	return contexts
}

func (g *Gate) named(name string) (store.Grant, bool) {
	for _, grant := range g.config.Store.Access.Grants() {
		if grant.Name == name {
			return grant, true
		}
	}
	return store.Grant{}, false
}

func describe(grant store.Grant) report.Context {
	return report.Context{
		Name: grant.Name, ReadOnly: grant.ReadOnly, Address: grant.Address,
		Issued: grant.Issued, Expires: grant.Expires, Suspended: grant.Suspended,
	}
}
