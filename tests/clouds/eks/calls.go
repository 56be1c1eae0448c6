package eks

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Call is a request of the product's, whatever its outcome.
type Call struct {
	Service, Action string
	// Subject is the request's URL and body, unescaped, so that a test can pick its own calls by substring.
	Subject  string
	Mutating bool
	Time     time.Time
}

// Calls returns the ledger, oldest first.
func (s *Server) Calls() []Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls)
}

var (
	credentialScope = regexp.MustCompile(`Credential=([^/]+)/[^/]+/[^/]+/([^/]+)/`)
	readOnly        = regexp.MustCompile(`^(Describe|Get|List|AssumeRole)`)
	clientToken     = regexp.MustCompile(`\bClientToken=[^&]+|"clientRequestToken":"[^"]+"`)
)

// eksActions names EKS's requests, which only have a method and a path.
var eksActions = map[string]string{
	"GET /clusters/*":                               "DescribeCluster",
	"GET /clusters/*/access-entries":                "ListAccessEntries",
	"POST /clusters/*/access-entries":               "CreateAccessEntry",
	"GET /clusters/*/access-entries/*":              "DescribeAccessEntry",
	"DELETE /clusters/*/access-entries/*":           "DeleteAccessEntry",
	"GET /clusters/*/node-groups":                   "ListNodegroups",
	"POST /clusters/*/node-groups":                  "CreateNodegroup",
	"GET /clusters/*/node-groups/*":                 "DescribeNodegroup",
	"DELETE /clusters/*/node-groups/*":              "DeleteNodegroup",
	"POST /clusters/*/node-groups/*/update-config":  "UpdateNodegroupConfig",
	"POST /clusters/*/node-groups/*/update-version": "UpdateNodegroupVersion",
	"GET /clusters/*/updates/*":                     "DescribeUpdate",
	"GET /tags/*":                                   "ListTagsForResource",
	"POST /tags/*":                                  "TagResource",
	"DELETE /tags/*":                                "UntagResource",
}

func describeCall(r *http.Request, service string, body []byte) Call {
	call := Call{Service: service, Subject: unescape(r.URL.RequestURI()) + " " + string(body), Time: time.Now()}
	switch service {
	case "eks":
		path := strings.Split(r.URL.EscapedPath(), "/")
		for i := 2; i < len(path); i += 2 {
			path[i] = "*"
		}
		route := r.Method + " " + strings.Join(path, "/")
		call.Action = cmp.Or(eksActions[route], route)
	case "ssm":
		_, call.Action, _ = strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	default:
		form, _ := url.ParseQuery(string(body)) // moto refuses what is malformed.
		call.Action, call.Subject = form.Get("Action"), r.URL.RequestURI()+" "+unescape(string(body))
	}
	call.Mutating = r.Method != http.MethodGet && !readOnly.MatchString(call.Action)
	return call
}

func unescape(text string) string {
	plain, _ := url.QueryUnescape(text)
	return cmp.Or(plain, text)
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	scope := credentialScope.FindStringSubmatch(r.Header.Get("Authorization"))
	body, err := io.ReadAll(r.Body)
	if scope == nil || err != nil {
		http.Error(w, "want a whole request, signed by an AWS SDK", http.StatusBadRequest)
		return
	}
	call := describeCall(r, scope[2], body)
	var fault *Fault
	if scope[1] != consoleKeyID {
		fault = s.record(call)
	}
	var answer reply
	if fault == nil || fault.After {
		answer = s.carryOut(r, call, body)
	}
	if fault != nil {
		answer = errorReply(call.Service, fault.Code, fault.Message)
	}
	maps.Copy(w.Header(), answer.header)
	w.WriteHeader(answer.status)
	_, _ = w.Write(answer.body)
}

// record adds a call to the ledger, and returns the fault that it meets, if any.
func (s *Server) record(call Call) *Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, call)
	for _, fault := range s.faults {
		if fault.matches(call) {
			return fault
		}
	}
	return nil
}

func (s *Server) carryOut(r *http.Request, call Call, body []byte) reply {
	if call.Action == "GetParameter" {
		if answer, ok := s.publicParameter(body); ok {
			return answer
		}
	}
	// A request that is repeated with its client token gets the first answer.
	repeatable := clientToken.MatchString(call.Subject)
	s.mu.Lock()
	answer, repeated := s.replies[call.Subject]
	s.mu.Unlock()
	if repeated {
		return answer
	}
	// A caller that hangs up does not stop moto, and the fleet must still see what it did.
	answer, err := s.moto.send(context.WithoutCancel(r.Context()), r.Method, r.URL.RequestURI(), r.Header, body)
	if call.Mutating {
		s.fleet.notify()
	}
	if err != nil {
		return errorReply(call.Service, "StandInFailure", err.Error())
	}
	if repeatable && answer.status == http.StatusOK {
		s.mu.Lock()
		s.replies[call.Subject] = answer
		s.mu.Unlock()
	}
	return answer
}

func jsonReply(status int, value any) reply {
	body, _ := json.Marshal(value) // Callers pass maps of strings and numbers.
	return reply{status, http.Header{"Content-Type": {"application/json"}}, body}
}
