package idle

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

// quiet is a notebook server on port 0x22B8 that is connected to its kernel, beside our agent, which is connected to the manager.
const quiet = `== self
40
== stat
1 (sh) S 0 1 1 0 -1 4194560 100 0 0 0 1 1 0 0 20 0 1 0
7 (agent) S 0 1 1 0 -1 4194560 100 0 0 0 700 1 0 0 20 0 1 0
9 (a (note) book) S 0 1 1 0 -1 4194560 100 0 0 0 900 50 0 0 20 0 1 0
40 (sh) S 0 1 1 0 -1 4194560 100 0 0 0 400 0 0 0 20 0 1 0
== links
lrwxrwxrwx 1 0 0 0 Jan  1 00:00 1/exe -> /bin/busybox
lrwxrwxrwx 1 0 0 0 Jan  1 00:00 40/exe -> /bin/busybox
lrwxrwxrwx 1 0 0 0 Jan  1 00:00 7/exe -> /.nebula/agent
lrwxrwxrwx 1 0 0 0 Jan  1 00:00 9/exe -> /usr/bin/python3

7/fd:
total 0
lrwx------ 1 0 0 64 Jan  1 00:00 3 -> socket:[70]

9/fd:
total 0
lrwx------ 1 0 0 64 Jan  1 00:00 3 -> socket:[90]
lrwx------ 1 0 0 64 Jan  1 00:00 4 -> socket:[91]
lrwx------ 1 0 0 64 Jan  1 00:00 5 -> socket:[92]
lrwx------ 1 0 0 64 Jan  1 00:00 6 -> socket:[93]
== hidden
33
== tcp
  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode
   0: 00000000:22B8 00000000:0000 0A 0:0 0:0 0 0 0 90
   1: 0100007F:9000 0100007F:9001 01 0:0 0:0 0 0 0 91
   2: 0000000000000000FFFF00000100007F:9001 0000000000000000FFFF00000100007F:9000 01 0:0 0:0 0 0 0 92
   3: 0200000A:1000 0300000A:A000 01 0:0 0:0 0 0 0 70
== snmp
Tcp: RtoAlgorithm RtoMin RtoMax MaxConn ActiveOpens PassiveOpens
Tcp: 1 200 120000 -1 55 66
== dev
Inter-|   Receive                                                |  Transmit
 face |bytes    packets errs drop fifo frame compressed multicast|bytes    packets errs drop fifo colls carrier compressed
    lo: 1111 1 0 0 0 0 0 0 1111 1 0 0 0 0 0 0
  eth0:2222 1 0 0 0 0 0 0 3333 1 0 0 0 0 0 0
== gpu
0
== end
`

func withSocket(output, local, remote, state string, uid, inode int) string {
	return strings.Replace(output, "== snmp", fmt.Sprintf("9: %s %s %s 0:0 0:0 0 %d 0 %d\n== snmp", local, remote, state, uid, inode), 1)
}

func TestWhatCountsAsUse(t *testing.T) {
	// On a machine, a kubelet listens in the same network.
	machine := withSocket(quiet, "0100007F:280A", "00000000:0000", listening, 0, 500)
	with := strings.ReplaceAll
	for _, tc := range []struct {
		name, before, after string
		busy                bool
	}{
		{"nothing", quiet, quiet, false},
		{"a server that wakes now and then", quiet, with(quiet, "900 50", "920 50"), false},
		{"our agent's work", quiet, with(quiet, "700 1", "7000 1"), false},
		{"the probe's own work", quiet, with(quiet, "400 0", "4000 0"), false},
		{"compute", quiet, with(quiet, "900 50", "1000 50"), true},
		{"compute that gets no CPU", with(quiet, "book) S", "book) R"), with(quiet, "book) S", "book) R"), true},
		{"a server that is caught awake once", quiet, with(quiet, "book) S", "book) R"), false},
		{"children that came and went", quiet, with(quiet, "900 50 0 0", "900 50 100 0"), true},
		{"a new process under an old number", quiet, with(quiet, "900 50", "100 0"), true},
		{"a GPU", quiet, with(quiet, "gpu\n0", "gpu\n0\n3"), true},
		{"a GPU at the last look", with(quiet, "gpu\n0", "gpu\n3"), quiet, true},
		{"a connection through the gateway", machine, withSocket(machine, "0100007F:22B8", "0100007F:B000", established, 0, 0), true},
		{"a connection outwards", machine, withSocket(machine, "0200000A:B000", "0400000A:01BB", established, 0, 93), true},
		{"one of a process that we may not look into", machine, withSocket(machine, "0200000A:B000", "0400000A:01BB", established, 33, 600), true},
		{"the machine's own connection", machine, withSocket(machine, "0200000A:B000", "0400000A:01BB", established, 0, 600), false},
		{"a request between two looks", quiet, with(quiet, "55 66", "55 67"), true},
		{"the same on a machine", machine, withSocket(machine, "0100007F:B000", "0100007F:22B8", timeWait, 0, 0), true},
		{"the machine's own request", machine, withSocket(with(machine, "55 66", "56 66"), "0200000A:B000", "0400000A:22B8", timeWait, 0, 0), false},
		{"a download", machine, with(machine, ":2222", ":2222222"), true},
		{"the agent's chatter", machine, with(with(machine, ":2222", ":22222"), "1111", "11111111"), false},
	} {
		t.Run(tc.name, func(t *testing.T) {
			g := NewWithT(t)
			before, err := parse(tc.before)
			g.Expect(err).NotTo(HaveOccurred())
			after, err := parse(tc.after)
			g.Expect(err).NotTo(HaveOccurred())
			after.at = before.at.Add(30 * time.Second)
			g.Expect(after.busySince(before)).To(Equal(tc.busy))
		})
	}
}

func TestWhatCannotBeReadIsAnError(t *testing.T) {
	for old, broken := range map[string]string{
		"== end\n": "", "40/exe": "41/exe", "== stat": "== other", "900 50": "x 50", "gpu\n0": "gpu\n[N/A]",
		"Tcp: 1 200": "Udp: 1 200", "0A 0:0 0:0": "", "3333": "many",
	} {
		NewWithT(t).Expect(parse(strings.Replace(quiet, old, broken, 1))).Error().To(HaveOccurred(), old)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(quiet)
	f.Fuzz(func(t *testing.T, output string) {
		if s, err := parse(output); (s == nil) == (err == nil) {
			t.Fatalf("got %v and %v", s, err)
		} else if s != nil {
			s.busySince(s)
		}
	})
}
