package ec2

import (
	"encoding/base64"
	"regexp"
)

var (
	instanceID = regexp.MustCompile(`^i-([0-9a-f]{8}|[0-9a-f]{17})$`)
	stateCodes = map[State]int{Pending: 0, Running: 16, ShuttingDown: 32, Terminated: 48, Stopped: 80}
)

func (i *instance) id() string { return i.ID }

// token is the client token with which the fleet launched it.
func (i *instance) token() string { return fixedID("fleet", i.ID) }

// lifecycle is empty for on-demand instances.
func (i *instance) lifecycle() string { return map[Market]string{Spot: "spot"}[i.Market] }

// visible returns the instances that the API admits to, or those of them that have the IDs.
func (s *Server) visible(r *request, ids []string) ([]*instance, *Error) {
	for _, id := range ids {
		if !instanceID.MatchString(id) {
			return nil, refuse("InvalidInstanceID.Malformed", "Invalid id: %q", id)
		}
	}
	return named(where(s.instances, func(i *instance) bool {
		return i.Scope == r.Scope && !r.now.Before(i.visible) && (i.State != Terminated || r.now.Sub(i.Ended) < s.options.Retention)
	}), ids, (*instance).id, "InvalidInstanceID.NotFound")
}

func (s *Server) describeInstances(r *request) (document, *Error) {
	ids := r.values("InstanceId")
	if ids != nil && r.get("MaxResults") != "" {
		return "", refuse("InvalidParameterCombination", "Instance IDs cannot be used with MaxResults.")
	}
	instances, failure := s.visible(r, ids)
	if failure != nil {
		return "", failure
	}
	return listing[*instance]{
		name: "reservationSet", id: (*instance).id, tags: func(i *instance) Tags { return i.Tags },
		fields: map[string]func(*instance) string{
			"instance-id": (*instance).id, "client-token": (*instance).token, "instance-lifecycle": (*instance).lifecycle,
			"instance-state-name": func(i *instance) string { return string(i.State) },
			"instance-type":       func(i *instance) string { return i.Type },
			"availability-zone":   func(i *instance) string { return i.Zone },
		},
		render: func(i *instance) document {
			return text("reservationId", fixedID("r", i.ID)) + text("ownerId", i.Account) + el("instancesSet", el("item", i.document()))
		},
	}.answer(s, r, instances)
}

func (s State) document(name string) document {
	return el(name, text("code", stateCodes[s]), text("name", s))
}

func (i *instance) document() document {
	d := join(text("instanceId", i.ID), text("imageId", i.Image), text("instanceType", i.Type), i.State.document("instanceState"),
		timestamp("launchTime", i.Launched), el("placement", text("availabilityZone", i.Zone)), text("clientToken", i.token()),
		text("instanceLifecycle", i.lifecycle()), i.Tags.document(),
		el("metadataOptions", text("httpTokens", i.Metadata.Tokens), text("httpEndpoint", i.Metadata.Endpoint),
			text("httpPutResponseHopLimit", i.Metadata.HopLimit)))
	if i.Reason != "" {
		d += el("stateReason", text("code", i.Reason), text("message", i.Reason+": the instance was shut down"))
	}
	if i.State != Terminated {
		d += join(text("subnetId", i.Subnet), text("vpcId", i.VPC), text("privateIpAddress", i.PrivateIP), text("ipAddress", i.PublicIP),
			set("groupSet", i.Groups, func(id string) document { return text("groupId", id) }))
	}
	return d
}

func (s *Server) terminateInstances(r *request) (document, *Error) {
	ids := r.values("InstanceId")
	if len(ids) == 0 || len(ids) > 1000 {
		return "", refuse("InvalidParameterCombination", "Give from 1 to 1,000 instances.")
	}
	instances, failure := s.visible(r, ids)
	if failure != nil {
		return "", failure
	}
	if !s.take(r, "terminated instances", 1000, 20, len(ids)) {
		return "", errThrottled
	}
	if s.faults.IgnoreTerminates {
		s.hits.IgnoredTerminates++
	}
	return set("instancesSet", instances, func(i *instance) document {
		previous := i.State
		if !s.faults.IgnoreTerminates {
			i.shutDown(ReasonTerminated)
		}
		return text("instanceId", i.ID) + previous.document("previousState") + i.State.document("currentState")
	}), nil
}

func (s *Server) getConsoleOutput(r *request) (document, *Error) {
	instances, failure := s.visible(r, []string{r.get("InstanceId")})
	if failure != nil {
		return "", failure
	}
	output := []byte(instances[0].console())
	return join(text("instanceId", instances[0].ID), timestamp("timestamp", r.now),
		text("output", base64.StdEncoding.EncodeToString(output[max(0, len(output)-64<<10):]))), nil
}
