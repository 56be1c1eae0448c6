package ec2

import (
	"slices"
	"time"
)

// Ledger is all that has ever been made or asked, oldest first. Its maps and slices are for reading only.
type Ledger struct {
	Instances []Instance
	Templates []Template
	Groups    []Group
	Disks     []Disk
	Calls     []Call
}

// State is the state of an instance.
type State string

// The states of an instance.
const (
	Pending      State = "pending"
	Running      State = "running"
	ShuttingDown State = "shutting-down"
	Terminated   State = "terminated"
	Stopped      State = "stopped"
)

// Market is how an instance is bought.
type Market string

// The markets.
const (
	OnDemand Market = "on-demand"
	Spot     Market = "spot"
)

// Why an instance ended.
const (
	ReasonTerminated  = "Client.UserInitiatedShutdown"
	ReasonPoweredOff  = "Client.InstanceInitiatedShutdown"
	ReasonInterrupted = "Server.SpotInstanceTermination"
	ReasonFailed      = "Server.InternalError"
)

// Tags are a resource's tags.
type Tags map[string]string

// Spec is what a launch template says, and what an instance was launched with after the fleet's overrides.
type Spec struct {
	Type, Image, Subnet, Profile string
	// ShutdownBehavior is "terminate" or, by default, "stop".
	ShutdownBehavior string
	UserData         []byte
	Metadata         Metadata
	Groups           []string
	// AssociatePublicIP is nil where the subnet decides.
	AssociatePublicIP *bool
	Volumes           []Volume
}

// Metadata are the options of an instance's metadata service.
type Metadata struct {
	Tokens, Endpoint, IPv6, Tags string
	HopLimit                     int
}

// Volume is a disk. In a template it has no ID or tags.
type Volume struct {
	ID, Device, Type               string
	GiB                            int
	Encrypted, DeleteOnTermination bool
	Tags                           Tags
}

// Instance is an EC2 instance.
type Instance struct {
	Scope
	Spec
	ID, Zone, VPC, Fleet, Template string
	// ClientToken is that of the fleet. DescribeInstances shows another, which the fleet made up.
	ClientToken         string
	Market              Market
	Tags, InterfaceTags Tags
	PrivateIP, PublicIP string
	State               State
	// Reason is the code for why it ended. Error is what went wrong with its machine.
	Reason, Error            string
	Launched, Started, Ended time.Time
}

// Template is a launch template.
type Template struct {
	Scope
	Spec
	ID, Name string
	Tags     Tags
	// LaunchTags are for what it launches, by resource type.
	LaunchTags       map[string]Tags
	Created, Deleted time.Time
}

// Group is a security group.
type Group struct {
	Scope
	ID, Name, Description, VPC string
	Tags                       Tags
	Ingress, Egress            []Rule
	Created, Deleted           time.Time
}

// Rule admits traffic from a CIDR range or a group or, in Egress, to one.
type Rule struct {
	Protocol, Source string
	From, To         int
}

// Call is one request.
type Call struct {
	Scope
	// Key is the ID of the access key that signed it.
	Key string
	// Action is its IAM action, such as "ec2:CreateFleet". Implied are the others that it needed.
	Action  string
	Implied []string
	Time    time.Time
	// Error is the code that it failed with.
	Error     string
	Throttled bool
}

// Ledger returns a snapshot.
func (s *Server) Ledger() Ledger {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Ledger{
		Instances: each(s.instances, func(i *instance) Instance { return i.Instance }),
		Templates: each(s.templates, func(t *Template) Template { return *t }),
		Groups:    each(s.groups, func(g *Group) Group { return *g }),
		Disks:     each(s.disks, func(d *disk) Disk { return d.Disk }),
		Calls:     slices.Clone(s.calls),
	}
}

// Live returns the instances that are not yet terminated.
func (l Ledger) Live() []Instance {
	return where(l.Instances, func(i Instance) bool { return i.State != Terminated })
}

// Count returns how many calls of an IAM action were made.
func (l Ledger) Count(action string) int {
	return len(where(l.Calls, func(c Call) bool { return c.Action == action }))
}

// Leftovers returns the IDs of all that was made and still exists.
func (l Ledger) Leftovers() (ids []string) {
	for _, i := range l.Instances {
		if i.State != Terminated {
			ids = append(ids, i.ID)
		}
		for _, v := range i.Volumes {
			if i.State != Terminated || !v.DeleteOnTermination {
				ids = append(ids, v.ID)
			}
		}
	}
	for _, t := range l.Templates {
		if t.Deleted.IsZero() {
			ids = append(ids, t.ID)
		}
	}
	for _, d := range l.Disks {
		if d.Deleted.IsZero() {
			ids = append(ids, d.ID)
		}
	}
	for _, g := range l.Groups {
		if g.Deleted.IsZero() {
			ids = append(ids, g.ID)
		}
	}
	return ids
}

func each[T, U any](items []T, convert func(T) U) (out []U) {
	for _, item := range items {
		out = append(out, convert(item))
	}
	return out
}

func where[T any](items []T, keep func(T) bool) (kept []T) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
