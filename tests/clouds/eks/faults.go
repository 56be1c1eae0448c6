package eks

import (
	"context"
	"fmt"
	"html"
	"net/http"
	"slices"
	"strings"
)

// Fault makes the product's calls fail until it is removed.
type Fault struct {
	// Action must be the call's, and Subject a part of the call's. Either matches any call if it is empty.
	Action, Subject string
	// Code and Message are the error's. The SDK retries those that AWS uses for throttling and its own failures.
	Code, Message string
	// After lets the call take effect first, as when a reply is lost.
	After bool
}

func (f *Fault) matches(call Call) bool {
	return (f.Action == "" || f.Action == call.Action) && strings.Contains(call.Subject, f.Subject)
}

// Inject adds a fault. Where several match, the oldest applies.
func (s *Server) Inject(fault Fault) (remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = append(s.faults, &fault)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.faults = slices.DeleteFunc(s.faults, func(f *Fault) bool { return f == &fault })
	}
}

// FailLaunches turns each launch of an Auto Scaling group, which need not exist yet, into a Failed activity with the
// message. An empty message ends that, and the group catches up. It panics if moto has gone.
func (s *Server) FailLaunches(group, message string) {
	s.mustControl("fail_launches", group, message)
	s.fleet.notify()
}

// FailUpdates makes each update of a managed node group's version fail with the message, until that is empty. It
// panics if moto has gone.
func (s *Server) FailUpdates(nodegroup, message string) {
	s.mustControl("fail_updates", nodegroup, message)
}

func (s *Server) mustControl(command string, arguments ...any) {
	if err := s.moto.control(context.Background(), nil, command, arguments...); err != nil {
		panic(err)
	}
}

// errorReply puts an error in the service's own format.
func errorReply(service, code, message string) reply {
	status := http.StatusBadRequest
	switch code {
	case "InternalError", "InternalFailure", "InternalServerError", "ServerException", "ServiceFailure":
		status = http.StatusInternalServerError
	case "ServiceUnavailable", "ServiceUnavailableException", "Unavailable":
		status = http.StatusServiceUnavailable
	}
	format := "<ErrorResponse><Error><Type>Sender</Type>%s</Error><RequestId>0</RequestId></ErrorResponse>"
	switch service {
	case "eks", "ssm":
		answer := jsonReply(status, map[string]string{"__type": code, "message": message})
		answer.header.Set("X-Amzn-Errortype", code)
		return answer
	case "ec2":
		format = "<Response><Errors><Error>%s</Error></Errors><RequestID>0</RequestID></Response>"
	}
	detail := "<Code>" + html.EscapeString(code) + "</Code><Message>" + html.EscapeString(message) + "</Message>"
	return reply{status, http.Header{"Content-Type": {"text/xml"}}, fmt.Appendf(nil, format, detail)}
}
