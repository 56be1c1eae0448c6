package ec2

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/nebula/nebula/tests/clouds"
)

// Faults are the ways in which the cloud can be told to misbehave. Actions are named without their service.
type Faults struct {
	// Lag hides an instance or a volume made from now on for this long.
	Lag time.Duration `json:"lag,omitempty"`
	// PageSize cuts pages short, which EC2 may do to any paged call.
	PageSize int `json:"pageSize,omitempty"`
	// Shortages are the capacity that is sold out.
	Shortages []Shortage `json:"shortages,omitempty"`
	// Quotas limit running vCPUs in each account and region. An absent one is unlimited.
	Quotas map[Quota]int `json:"quotas,omitempty"`
	// LostReplies is how many calls of an action take effect and then lose their connection.
	LostReplies map[string]int `json:"lostReplies,omitempty"`
	// Throttled is how many calls of an action are throttled, as if another client had emptied the bucket.
	Throttled map[string]int `json:"throttled,omitempty"`
	// IgnoreTerminates answers TerminateInstances with success, and ends nothing.
	IgnoreTerminates bool `json:"ignoreTerminates,omitempty"`
	// Errors fail every call of an action.
	Errors map[string]Error `json:"errors,omitempty"`
	// Denied are IAM actions, with their service, that no key may perform.
	Denied []string `json:"denied,omitempty"`
	// Revoked are the IDs of keys that no longer work.
	Revoked []string `json:"revoked,omitempty"`
	// DeadRegions answer 503, HungRegions never answer, and ForbiddenRegions deny every action.
	DeadRegions      []string `json:"deadRegions,omitempty"`
	HungRegions      []string `json:"hungRegions,omitempty"`
	ForbiddenRegions []string `json:"forbiddenRegions,omitempty"`
	// NoDefaultVPC are regions whose default VPC was deleted.
	NoDefaultVPC []string `json:"noDefaultVPC,omitempty"`
	// MetadataTags is the account default that shows tags in instance metadata, where a name may have no slash.
	MetadataTags bool `json:"metadataTags,omitempty"`
	// NoPricing denies the Pricing API.
	NoPricing bool `json:"noPricing,omitempty"`
	// NoBoot makes instances launched from now on run without a machine, so that they never answer.
	NoBoot bool `json:"noBoot,omitempty"`
}

// Shortage is capacity that is sold out. An empty field matches everything.
type Shortage struct {
	Region string `json:"region,omitempty"`
	Zone   string `json:"zone,omitempty"`
	Type   string `json:"type,omitempty"`
	Market Market `json:"market,omitempty"`
}

func (s Shortage) covers(i *Instance) bool {
	return (s.Region == "" || s.Region == i.Region) && (s.Zone == "" || s.Zone == i.Zone) &&
		(s.Type == "" || s.Type == i.Type) && (s.Market == "" || s.Market == i.Market)
}

// Quota names one of EC2's limits on vCPUs.
type Quota string

// The quotas. A new account has zero of those for G and P.
const (
	OnDemandG        Quota = "on-demand/g"
	OnDemandP        Quota = "on-demand/p"
	OnDemandStandard Quota = "on-demand/standard"
	SpotG            Quota = "spot/g"
	SpotP            Quota = "spot/p"
	SpotStandard     Quota = "spot/standard"
)

func (i *Instance) quota() Quota {
	if family := i.Type[:1]; family == "g" || family == "p" {
		return Quota(string(i.Market) + "/" + family)
	}
	return Quota(i.Market + "/standard")
}

// SetFaults replaces all faults.
func (s *Server) SetFaults(faults Faults) {
	faults.LostReplies, faults.Throttled = maps.Clone(faults.LostReplies), maps.Clone(faults.Throttled)
	s.ChangeFaults(func(f *Faults) { *f = faults })
}

// ChangeFaults edits the faults in place, so that several can come and go independently.
func (s *Server) ChangeFaults(change func(*Faults)) { s.locked(func() { change(&s.faults) }) }

// Hits returns what the faults have met so far.
func (s *Server) Hits() clouds.Hits {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hits
}

var (
	errLost      = &Error{Code: "LostReply"}
	errHung      = &Error{Code: "NoReply"}
	errThrottled = &Error{http.StatusServiceUnavailable, "RequestLimitExceeded", "Request limit exceeded."}
)

func (s *Server) outage(r *request) *Error {
	switch {
	case slices.Contains(s.faults.HungRegions, r.Region):
		s.hits.Outages++
		return errHung
	case s.ctx.Err() != nil, slices.Contains(s.faults.DeadRegions, r.Region):
		s.hits.Outages++
		return &Error{http.StatusServiceUnavailable, "Unavailable", "The service is unavailable."}
	}
	return nil
}

// admit decides whether an authenticated call is carried out.
func (s *Server) admit(r *request) *Error {
	if clouds.Spend(s.faults.Throttled, r.action) || r.service == "ec2" && !s.takeRequest(r) {
		s.hits.Throttled++
		return errThrottled
	}
	if failure, ok := s.faults.Errors[r.action]; ok {
		return &failure
	}
	if r.service == "sts" { // No policy can deny GetCallerIdentity.
		return nil
	}
	if slices.Contains(s.faults.Denied, r.iamAction()) || slices.Contains(s.faults.ForbiddenRegions, r.Region) ||
		s.faults.NoPricing && r.service == "pricing" {
		return r.forbidden(r.iamAction())
	}
	return nil
}

// imply notes that a call needs a further permission.
func (s *Server) imply(r *request, action string) *Error {
	if !slices.Contains(r.implied, action) {
		r.implied = append(r.implied, action)
	}
	if slices.Contains(s.faults.Denied, action) {
		return r.forbidden(action)
	}
	return nil
}

// takeRequest charges a call to its action's bucket, with EC2's default sizes and refill rates.
func (s *Server) takeRequest(r *request) bool {
	switch {
	case r.action == "TerminateInstances":
		return s.take(r, r.action, 100, 5, 1)
	case !strings.HasPrefix(r.action, "Describe") && !strings.HasPrefix(r.action, "Get"):
		return s.take(r, r.action, 50, 5, 1)
	case len(r.params) == 2: // Nothing but Action and Version.
		return s.take(r, r.action+" unfiltered", 50, 10, 1)
	}
	return s.take(r, r.action, 100, 20, 1)
}

func (s *Server) take(r *request, bucket string, size int, refill rate.Limit, tokens int) bool {
	key := scoped{r.Scope, bucket}
	if s.buckets[key] == nil {
		s.buckets[key] = rate.NewLimiter(refill, size)
	}
	return s.options.NoBuckets || s.buckets[key].AllowN(r.now, tokens)
}
