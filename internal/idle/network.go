package idle

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// States of a socket in /proc/net/tcp.
const (
	established = "01"
	timeWait    = "06"
	listening   = "0A"
)

// network is what a sample saw of the network, which the Sandbox may share with its machine.
type network struct {
	// connected means that one of the user's processes has a connection to anything but another of them.
	connected bool
	// shared means that something outside the container listens here, so not every connection is the user's.
	shared bool
	// opened counts all connections so far, unless the network is shared.
	opened int64
	// closed are the connections to the user's ports that ended in the last minute.
	closed map[link]bool
	// bytes counts all that was sent and received, except on loopback.
	bytes int64
}

type address struct{ ip, port string }

type link struct{ local, remote address }

type socket struct {
	link
	state, uid, inode string
}

func parseAddress(s string) address {
	const mappedIPv4 = "0000000000000000FFFF0000"
	ip, port, _ := strings.Cut(s, ":")
	return address{strings.TrimPrefix(ip, mappedIPv4), port}
}

func (n *network) readSockets(table []string, owners owners) error {
	var sockets []socket
	served := map[string]bool{}
	for _, line := range table {
		fields := strings.Fields(line)
		if len(fields) < 10 {
			return fmt.Errorf("cannot read the socket %q", line)
		}
		s := socket{link{parseAddress(fields[1]), parseAddress(fields[2])}, fields[3], fields[7], fields[9]}
		sockets = append(sockets, s)
		if inside, users := owners.of(s); s.state == listening {
			served[s.local.port] = served[s.local.port] || users
			n.shared = n.shared || !inside
		}
	}

	open := map[link]bool{}
	n.closed = map[link]bool{}
	for _, s := range sockets {
		_, users := owners.of(s)
		switch {
		case s.state == established && (users || served[s.local.port]):
			open[s.link] = true
		case s.state == timeWait && (served[s.local.port] || served[s.remote.port] && s.remote.ip == s.local.ip):
			n.closed[s.link] = true
		}
	}
	// A notebook server stays connected to its own kernels, whether or not anyone is there.
	for l := range open {
		n.connected = n.connected || !open[link{l.remote, l.local}]
	}
	return nil
}

func (n *network) readCounters(snmp, dev []string) error {
	const activeOpens, passiveOpens, received, sent = 5, 6, 0, 8
	// The first such line names the columns.
	tcp := slices.DeleteFunc(snmp, func(line string) bool { return !strings.HasPrefix(line, "Tcp:") })
	if len(tcp) != 2 || len(strings.Fields(tcp[1])) <= passiveOpens {
		return errors.New("/proc/net/snmp does not count connections")
	}
	if !n.shared {
		var err error
		if n.opened, err = sum(strings.Fields(tcp[1])[activeOpens : passiveOpens+1]...); err != nil {
			return err
		}
	}
	for _, line := range dev {
		name, counters, _ := strings.Cut(line, ":")
		if fields := strings.Fields(counters); name != "lo" && len(fields) > sent {
			bytes, err := sum(fields[received], fields[sent])
			if err != nil {
				return err
			}
			n.bytes += bytes
		}
	}
	return nil
}

func sum(numbers ...string) (total int64, err error) {
	for _, number := range numbers {
		n, err := strconv.ParseInt(number, 10, 64)
		if err != nil {
			return 0, err
		}
		total += n
	}
	return total, nil
}
