// Package ec2 is a stand-in for EC2, and for as much of SSM, STS and Pricing as a launch needs. It speaks
// their wire protocols to the unmodified SDK on one endpoint, and keeps a ledger of all that it is asked.
package ec2

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/nebula/nebula/tests/clouds"
)

// Options configure a Server. The zero value serves on loopback, boots nothing and takes no time.
type Options struct {
	// Address is the host and port to serve on.
	Address string
	// Boot starts an instance's machine. Without it, instances get loopback addresses at which nothing listens.
	Boot func(context.Context, Instance) (Machine, error)
	// Pending and ShuttingDown are the least time that an instance spends in those states.
	Pending, ShuttingDown time.Duration
	// Retention is how long a terminated instance stays visible. The default is an hour.
	Retention time.Duration
	// NoBuckets lifts the request limits, for tests that poll faster than EC2 allows.
	NoBuckets bool
	// Around is given each call by its IAM action.
	Around clouds.Around
}

// Server is a running stand-in.
type Server struct {
	options Options
	url     string
	http    *http.Server
	ctx     context.Context // the lifetime of the instances
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu        sync.Mutex
	faults    Faults
	hits      clouds.Hits
	serial    int
	instances []*instance
	templates []*Template
	groups    []*Group
	disks     []*disk
	calls     []Call
	replies   map[scoped]remembered
	buckets   map[scoped]*rate.Limiter
}

// Scope is the account and region that a resource or a call belongs to.
type Scope struct{ Account, Region string }

type scoped struct {
	Scope
	name string
}

// Start serves until Close.
func Start(options Options) (*Server, error) {
	listener, err := net.Listen("tcp", cmp.Or(options.Address, "127.0.0.1:0"))
	if err != nil {
		return nil, fmt.Errorf("starting the EC2 stand-in: %w", err)
	}
	options.Retention = cmp.Or(options.Retention, time.Hour)
	s := &Server{
		options: options, url: "http://" + listener.Addr().String(),
		replies: map[scoped]remembered{}, buckets: map[scoped]*rate.Limiter{},
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.http = &http.Server{Handler: http.HandlerFunc(s.serve), ReadHeaderTimeout: time.Minute}
	s.running.Go(func() { _ = s.http.Serve(listener) })
	return s, nil
}

// URL is the endpoint of every service in every region.
func (s *Server) URL() string { return s.url }

// Close stops serving and stops every machine.
func (s *Server) Close() error {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	err := s.http.Close()
	s.running.Wait()
	s.locked(func() {
		for _, d := range s.disks {
			d.discard()
		}
	})
	return err
}

// request is one call to any of the services.
type request struct {
	Scope
	params
	service, action string
	key             string
	body            []byte
	now             time.Time
	// implied are the further IAM actions that the call turned out to need.
	implied []string
}

func (r *request) iamAction() string { return r.service + ":" + r.action }

// handlers run with the server locked.
var handlers = map[string]func(*Server, *request) (document, *Error){
	"ec2:AttachVolume":                  (*Server).attachVolume,
	"ec2:AuthorizeSecurityGroupIngress": (*Server).authorize,
	"ec2:AuthorizeSecurityGroupEgress":  (*Server).authorize,
	"ec2:CreateFleet":                   (*Server).createFleet,
	"ec2:CreateLaunchTemplate":          (*Server).createTemplate,
	"ec2:CreateSecurityGroup":           (*Server).createGroup,
	"ec2:CreateTags":                    (*Server).createTags,
	"ec2:CreateVolume":                  (*Server).createVolume,
	"ec2:DeleteLaunchTemplate":          (*Server).deleteTemplate,
	"ec2:DeleteSecurityGroup":           (*Server).deleteGroup,
	"ec2:DeleteVolume":                  (*Server).deleteVolume,
	"ec2:DescribeAvailabilityZones":     (*Server).describeZones,
	"ec2:DescribeImages":                (*Server).describeImages,
	"ec2:DescribeInstanceTypeOfferings": (*Server).describeOfferings,
	"ec2:DescribeInstanceTypes":         (*Server).describeTypes,
	"ec2:DescribeInstances":             (*Server).describeInstances,
	"ec2:DescribeLaunchTemplates":       (*Server).describeTemplates,
	"ec2:DescribeRegions":               (*Server).describeRegions,
	"ec2:DescribeSecurityGroups":        (*Server).describeGroups,
	"ec2:DescribeSpotPriceHistory":      (*Server).describeSpotPrices,
	"ec2:DescribeSubnets":               (*Server).describeSubnets,
	"ec2:DescribeVolumes":               (*Server).describeVolumes,
	"ec2:DescribeVpcs":                  (*Server).describeVPCs,
	"ec2:GetConsoleOutput":              (*Server).getConsoleOutput,
	"ec2:RevokeSecurityGroupIngress":    (*Server).revoke,
	"ec2:RevokeSecurityGroupEgress":     (*Server).revoke,
	"ec2:TerminateInstances":            (*Server).terminateInstances,
	"pricing:GetProducts":               (*Server).getProducts,
	"ssm:GetParameter":                  (*Server).getParameter,
	"sts:GetCallerIdentity":             (*Server).getCallerIdentity,
}

func (s *Server) serve(w http.ResponseWriter, in *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, in.Body, 1<<20))
	if err != nil {
		http.Error(w, err.Error(), http.StatusRequestEntityTooLarge)
		return
	}
	r := &request{body: body}
	if _, action, ok := strings.Cut(in.Header.Get("X-Amz-Target"), "."); ok {
		r.action = action
	} else {
		form, _ := url.ParseQuery(string(body))
		r.params, r.action = params(form), form.Get("Action")
	}
	reply, failure := document(""), errLost
	denial := r.authenticate(in)
	s.options.Around.Do(r.iamAction(), func() { reply, failure = s.handle(r, denial) })
	switch failure {
	case errLost:
		panic(http.ErrAbortHandler)
	case errHung:
		<-in.Context().Done()
	default:
		r.write(w, reply, failure)
	}
}

// handle carries out a call, unless it has failed already, and records it.
func (s *Server) handle(r *request, failure *Error) (reply document, _ *Error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r.now = time.Now()
	if slices.Contains(s.faults.Revoked, r.key) {
		s.hits.Revoked++
		failure = r.unauthenticated()
	}
	if failure = cmp.Or(s.outage(r), failure); failure == nil {
		failure = s.admit(r)
	}
	if handler := handlers[r.iamAction()]; failure == nil && handler == nil {
		failure = refuse("InvalidAction", "The stand-in does not implement %s.", r.iamAction())
	} else if failure == nil {
		if reply, failure = handler(s, r); failure == nil && clouds.Spend(s.faults.LostReplies, r.action) {
			s.hits.LostReplies++
			failure = errLost
		}
	}
	call := Call{Scope: r.Scope, Key: r.key, Action: r.iamAction(), Implied: r.implied, Time: r.now}
	if failure != nil {
		call.Error, call.Throttled = failure.Code, failure == errThrottled
	}
	s.calls = append(s.calls, call)
	return reply, failure
}

// newID returns an ID in EC2's long format.
func (s *Server) newID(kind string) string {
	s.serial++
	return fixedID(kind, s.url, fmt.Sprint(s.serial))
}
