package wire

import "net/netip"

// Direct is the TLS application protocol of a connection that leads to one port of the Pod, and is no session.
// The caller sends the port as two big-endian bytes. The agent answers with one byte, and after Connected
// the rest is the Pod's. An agent that is too old negotiates no protocol.
const Direct = "nebula-direct"

// GatewaySession is the TLS application protocol of the gateway's session. Unlike a manager's, it does not
// keep the instance alive: a gateway ends no instance, so one that only it calls is abandoned.
const GatewaySession = "nebula-gateway"

// The answers on a Direct connection.
const (
	Connected byte = iota
	Refused
)

// ServiceAliases are the addresses that stand, on an instance, for Services at home.
var ServiceAliases = netip.MustParsePrefix("127.86.0.0/24")
