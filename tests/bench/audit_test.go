//go:build bench

package bench

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"slices"
	"time"

	. "github.com/onsi/gomega"

	"github.com/nebula/nebula/tests/cluster"
)

const (
	managerUser = "system:serviceaccount:" + cluster.Namespace + ":" + cluster.Manager
	// quiet is longer than the manager puts off any write, such as a NodePool's count.
	quiet = 3 * time.Second
)

var writeVerbs = []string{"create", "update", "patch", "delete", "deletecollection"}

// auditLog follows the API server's audit log.
type auditLog struct {
	lines *bufio.Reader
	// partial is the start of a line that is still being written.
	partial []byte
}

type auditEvent struct {
	Stage, Verb    string
	User           struct{ Username string }
	ObjectRef      struct{ Resource, Subresource string }
	ResponseStatus struct{ Code int }
}

func (b *bench) openAuditLog() *auditLog {
	name, err := cluster.Env("NEBULA_E2E_AUDIT_LOG")
	b.Expect(err).NotTo(HaveOccurred())
	file, err := os.Open(name)
	b.Expect(err).NotTo(HaveOccurred())
	b.t.Cleanup(func() { _ = file.Close() })
	return &auditLog{lines: bufio.NewReader(file)}
}

// writesUntilQuiet counts the manager's writes from the last call until it has stopped writing.
// The kinds of write in periodic need not stop.
func (b *bench) writesUntilQuiet(periodic ...string) map[string]int {
	writes, last := map[string]int{}, time.Now()
	b.Eventually(func() time.Duration {
		found, err := b.writes.next()
		b.Expect(err).NotTo(HaveOccurred())
		for _, write := range found {
			if writes[write]++; !slices.Contains(periodic, write) {
				last = time.Now()
			}
		}
		return time.Since(last)
	}).Should(BeNumerically(">", quiet), "the manager never stopped writing")
	return writes
}

// next returns the manager's writes since the last call, refused ones too, but not those to Leases.
func (a *auditLog) next() (writes []string, err error) {
	for {
		line, err := a.lines.ReadBytes('\n')
		if a.partial = append(a.partial, line...); errors.Is(err, io.EOF) {
			return writes, nil
		} else if err != nil {
			return nil, err
		}
		var e auditEvent
		if err := json.Unmarshal(a.partial, &e); err != nil {
			return nil, fmt.Errorf("reading the audit log: %w", err)
		}
		a.partial = a.partial[:0]

		if e.Stage != "ResponseComplete" || e.User.Username != managerUser || !slices.Contains(writeVerbs, e.Verb) || e.ObjectRef.Resource == "leases" {
			continue
		}
		write := path.Join(e.ObjectRef.Resource, e.ObjectRef.Subresource) + " " + e.Verb
		if code := e.ResponseStatus.Code; code >= http.StatusBadRequest {
			write += fmt.Sprintf(" (%d)", code)
		}
		writes = append(writes, write)
	}
}
