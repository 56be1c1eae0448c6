package modal

import (
	"fmt"
	"maps"
	"slices"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
)

// Ledger is what a Server has done so far, in all workspaces.
type Ledger struct {
	// Sandboxes are all that were ever created, oldest first.
	Sandboxes []Sandbox `json:"sandboxes"`
	// Volumes are all that were ever created, oldest first.
	Volumes []Volume `json:"volumes"`
	// Builds are the layers that were built. One that was served from the cache is not among them.
	Builds []Build `json:"builds"`
	// Calls holds when each call of each RPC began, refused or not.
	Calls map[string][]time.Time `json:"calls,omitempty"`
	// TokenCalls counts the calls that each token, by its ID, was accepted for.
	TokenCalls map[string]int `json:"tokenCalls,omitempty"`
	// Throttled counts the calls that were refused as over a rate limit.
	Throttled int `json:"throttled"`
}

// Sandbox is the record of one sandbox.
type Sandbox struct {
	ID        string            `json:"id"`
	Workspace string            `json:"workspace"`
	App       string            `json:"app"`
	Name      string            `json:"name,omitempty"`
	Tags      map[string]string `json:"tags,omitempty"`

	// Image is the registry reference that its image was built from.
	Image string `json:"image"`
	// Command is what ran: the image's ENTRYPOINT, then the arguments given or else the image's CMD.
	Command []string          `json:"command"`
	Env     map[string]string `json:"env,omitempty"`
	// Execs are the commands started through the router.
	Execs [][]string `json:"execs,omitempty"`

	GPU            string        `json:"gpu,omitempty"`
	GPUs           uint32        `json:"gpus,omitempty"`
	MilliCPU       uint32        `json:"milliCPU,omitempty"`
	MilliCPULimit  uint32        `json:"milliCPULimit,omitempty"`
	MemoryMiB      uint32        `json:"memoryMiB,omitempty"`
	MemoryLimitMiB uint32        `json:"memoryLimitMiB,omitempty"`
	Regions        []string      `json:"regions,omitempty"`
	Timeout        time.Duration `json:"timeout"`
	Mounts         []Mount       `json:"mounts,omitempty"`
	// Egress is only recorded: no sandbox of the stand-in has a route out.
	Egress Egress `json:"egress"`
	// OpenPorts are the public tunnels that were asked for. They are only recorded too.
	OpenPorts []uint32 `json:"openPorts,omitempty"`

	Created time.Time `json:"created"`
	// Started is zero while it is queued.
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	// Status is empty until it has ended and all its processes are gone.
	Status   Status `json:"status,omitempty"`
	ExitCode int32  `json:"exitCode,omitempty"`
}

// Mount is a Volume in a sandbox.
type Mount struct {
	Volume   string `json:"volume"`
	Path     string `json:"path"`
	SubPath  string `json:"subPath,omitempty"`
	ReadOnly bool   `json:"readOnly,omitempty"`
}

// Egress is a sandbox's outbound network setting.
type Egress struct {
	// Access is OPEN, BLOCKED or ALLOWLIST.
	Access  string   `json:"access"`
	CIDRs   []string `json:"cidrs,omitempty"`
	Domains []string `json:"domains,omitempty"`
}

func egressOf(access *pb.NetworkAccess) Egress {
	kind := access.GetNetworkAccessType()
	if kind == pb.NetworkAccess_UNSPECIFIED {
		kind = pb.NetworkAccess_OPEN
	}
	return Egress{Access: kind.String(), CIDRs: access.GetAllowedCidrs(), Domains: access.GetAllowedDomains()}
}

// Build is the record of one layer's build.
type Build struct {
	Workspace string   `json:"workspace"`
	Commands  []string `json:"commands"`
	Error     string   `json:"error,omitempty"`
}

// Status is how a sandbox ended. Only Success and Failure come with an exit code.
type Status string

// The statuses of Modal's results.
const (
	Success         Status = "SUCCESS"
	Failure         Status = "FAILURE"
	Terminated      Status = "TERMINATED"
	Timeout         Status = "TIMEOUT"
	InitFailure     Status = "INIT_FAILURE"
	InternalFailure Status = "INTERNAL_FAILURE"
	Evicted         Status = "MEMORY_MANAGER_EVICTION"
	// Preempted has no status of its own on the wire: it is a termination that the client did not ask for.
	Preempted = Terminated
)

func (s Status) proto() pb.GenericResult_GenericStatus {
	return pb.GenericResult_GenericStatus(pb.GenericResult_GenericStatus_value["GENERIC_STATUS_"+string(s)])
}

// Ledger returns a snapshot.
func (s *Server) Ledger() Ledger {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := Ledger{Builds: slices.Clone(s.builds), Calls: maps.Clone(s.calls), TokenCalls: maps.Clone(s.tokenCalls), Throttled: s.hits.Throttled}
	for _, sb := range s.sandboxes {
		l.Sandboxes = append(l.Sandboxes, sb.Sandbox)
	}
	for _, v := range s.volumes {
		l.Volumes = append(l.Volumes, Volume{Name: v.name, Created: v.created, Deleted: v.deleted})
	}
	return l
}

// Live returns the sandboxes that are queued or running.
func (l Ledger) Live() []Sandbox {
	return slices.DeleteFunc(slices.Clone(l.Sandboxes), func(sb Sandbox) bool { return sb.Status != "" })
}

// CallsBetween counts the calls of all RPCs that began from one time until another.
func (l Ledger) CallsBetween(from, until time.Time) int {
	n := 0
	for _, times := range l.Calls {
		for _, t := range times {
			if !t.Before(from) && t.Before(until) {
				n++
			}
		}
	}
	return n
}

// End kills a sandbox from Modal's side, with no warning and no exit code, and waits until it is gone.
func (s *Server) End(id string, how Status) error {
	if how == Success || how == Failure || how.proto() == pb.GenericResult_GENERIC_STATUS_UNSPECIFIED {
		return fmt.Errorf("cannot end a sandbox with status %q: use one such as %s, %s or %s", how, Terminated, Timeout, InternalFailure)
	}
	s.mu.Lock()
	sb := s.byID[id]
	s.mu.Unlock()
	if sb == nil {
		return fmt.Errorf("there is no sandbox %q", id)
	}
	sb.stop(ending{status: how})
	<-sb.ended
	return nil
}
