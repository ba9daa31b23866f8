package api

import (
	"net"
	"net/http"
	"net/netip"

	"github.com/shoal-cluster/shoal/internal/manager/peers"
	"github.com/shoal-cluster/shoal/internal/resource/gateway"
)

// clientMachineHeader carries clientMachine from a replica to the primary.
const clientMachineHeader = "Shoal-Client-Machine"

// clientMachine returns the ID of the manager on whose machine a request's client runs, or else
// gateway.RemoteClient. It is empty for a request that a manager of the first release has passed on.
func (s *server) clientMachine(r *http.Request) string {
	if peers.OriginOf(r).Hops > 0 {
		return r.Header.Get(clientMachineHeader)
	}
	local, isTCP := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	from, _ := netip.ParseAddrPort(r.RemoteAddr)
	if ip := from.Addr().Unmap(); isTCP && !ip.IsLoopback() && ip != local.AddrPort().Addr().Unmap() {
		return gateway.RemoteClient
	}
	return s.cluster.ManagerID()
}
