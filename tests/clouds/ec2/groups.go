package ec2

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

func (g *Group) id() string   { return g.ID }
func (g *Group) name() string { return g.Name }

// DefaultGroup returns the ID of the group that a VPC comes with. It cannot be changed, and is not in the ledger.
func DefaultGroup(vpc string) string { return fixedID("sg", vpc) }

func (s *Server) groupsOf(r *request) []*Group {
	groups := where(s.groups, func(g *Group) bool { return g.Scope == r.Scope && g.Deleted.IsZero() })
	for _, n := range s.vpcs(r) {
		groups = append(groups, &Group{Scope: r.Scope, ID: DefaultGroup(n.VPC), Name: "default", VPC: n.VPC})
	}
	return groups
}

func (s *Server) group(r *request) (*Group, *Error) {
	groups, failure := named(s.groupsOf(r), []string{r.get("GroupId")}, (*Group).id, "InvalidGroup.NotFound")
	if failure != nil {
		return nil, failure
	}
	return groups[0], nil
}

func (s *Server) createGroup(r *request) (document, *Error) {
	tags, failure := s.creationTags(r, "security-group")
	g := &Group{
		Scope: r.Scope, ID: s.newID("sg"), Name: r.get("GroupName"), Description: r.get("GroupDescription"),
		VPC: cmp.Or(r.get("VpcId"), Subnets(r.Scope)[0].VPC), Tags: tags["security-group"], Created: r.now,
		Egress: []Rule{{Protocol: "-1", Source: "0.0.0.0/0"}},
	}
	_, missing := named(s.vpcs(r), []string{g.VPC}, Subnet.vpc, "InvalidVpcID.NotFound")
	switch {
	case failure != nil || missing != nil:
		return "", cmp.Or(failure, missing)
	case !groupText.MatchString(g.Name) || !groupText.MatchString(g.Description) || strings.HasPrefix(g.Name, "sg-"):
		return "", refuse("InvalidParameterValue", "A group's name and description must match %s.", groupText)
	case slices.ContainsFunc(s.groupsOf(r), func(o *Group) bool { return o.VPC == g.VPC && strings.EqualFold(o.Name, g.Name) }):
		return "", refuse("InvalidGroup.Duplicate", "The security group '%s' already exists for VPC '%s'", g.Name, g.VPC)
	case len(s.groupsOf(r)) >= 2500:
		return "", refuse("SecurityGroupLimitExceeded", "A region has at most 2,500 security groups.")
	}
	s.groups = append(s.groups, g)
	return text("return", true) + text("groupId", g.ID) + g.Tags.document(), nil
}

var groupText = regexp.MustCompile(`^[a-zA-Z0-9 ._\-:/()#,@\[\]+=&;{}!$*]{1,255}$`)

func (s *Server) deleteGroup(r *request) (document, *Error) {
	g, failure := s.group(r)
	switch {
	case failure != nil:
		return "", failure
	case g.Name == "default":
		return "", refuse("CannotDelete", "The default group cannot be deleted.")
	case slices.ContainsFunc(s.instances, func(i *instance) bool { return i.State != Terminated && slices.Contains(i.Groups, g.ID) }):
		return "", refuse("DependencyViolation", "resource %s has a dependent object", g.ID)
	}
	g.Deleted = r.now
	return text("return", true), nil
}

func (p params) rules() (rules []Rule, _ *Error) {
	for _, permission := range p.members("IpPermissions") {
		for _, source := range slices.Concat(permission.members("IpRanges"), permission.members("Ipv6Ranges"), permission.members("Groups")) {
			cidr := cmp.Or(source.get("CidrIp"), source.get("CidrIpv6"))
			prefix, err := netip.ParsePrefix(cidr)
			if source.get("GroupId") == "" && (err != nil || prefix.Addr().Is4() != (source.get("CidrIp") != "")) {
				return nil, refuse("InvalidParameterValue", "CIDR block %s is malformed", cidr)
			}
			if description := source.get("Description"); description != "" && !groupText.MatchString(description) {
				return nil, refuse("InvalidParameterValue", "A rule's description must match %s.", groupText)
			}
			rules = append(rules, Rule{
				Protocol: permission.get("IpProtocol"), Source: cmp.Or(source.get("GroupId"), prefix.Masked().String()),
				From: permission.number("FromPort"), To: permission.number("ToPort"),
			})
		}
	}
	if rules == nil {
		return nil, refuse("MissingParameter", "The stand-in needs IpPermissions with at least one source.")
	}
	return rules, nil
}

// side returns the rules that an action is about.
func (g *Group) side(r *request) *[]Rule {
	if strings.HasSuffix(r.action, "Egress") {
		return &g.Egress
	}
	return &g.Ingress
}

func among(rules []Rule) func(Rule) bool {
	return func(rule Rule) bool { return slices.Contains(rules, rule) }
}

func (s *Server) authorize(r *request) (document, *Error) {
	g, missing := s.group(r)
	rules, invalid := r.rules()
	_, untagged := s.creationTags(r, "security-group-rule")
	if failure := cmp.Or(missing, invalid, untagged); failure != nil {
		return "", failure
	}
	side := g.side(r)
	switch {
	case slices.ContainsFunc(rules, among(*side)):
		return "", refuse("InvalidPermission.Duplicate", "The rule already exists.")
	case len(*side)+len(rules) > 60:
		return "", refuse("RulesPerSecurityGroupLimitExceeded", "A group has at most 60 rules each way.")
	}
	*side = slices.Concat(*side, rules)
	return text("return", true), nil
}

func (s *Server) revoke(r *request) (document, *Error) {
	g, missing := s.group(r)
	rules, invalid := r.rules()
	if failure := cmp.Or(missing, invalid); failure != nil {
		return "", failure
	}
	side := g.side(r)
	if len(where(rules, among(*side))) < len(rules) {
		return "", refuse("InvalidPermission.NotFound", "The rule does not exist in this group.")
	}
	*side = slices.DeleteFunc(slices.Clone(*side), among(rules))
	return text("return", true), nil
}

func (s *Server) describeGroups(r *request) (document, *Error) {
	groups, noID := named(s.groupsOf(r), r.values("GroupId"), (*Group).id, "InvalidGroup.NotFound")
	groups, noName := named(groups, r.values("GroupName"), (*Group).name, "InvalidGroup.NotFound")
	if failure := cmp.Or(noID, noName); failure != nil {
		return "", failure
	}
	return listing[*Group]{
		name: "securityGroupInfo", id: (*Group).id, tags: func(g *Group) Tags { return g.Tags },
		fields: map[string]func(*Group) string{
			"group-id": (*Group).id, "group-name": (*Group).name, "vpc-id": func(g *Group) string { return g.VPC },
		},
		render: func(g *Group) document {
			return join(text("groupId", g.ID), text("groupName", g.Name), text("groupDescription", g.Description), text("vpcId", g.VPC),
				text("ownerId", g.Account), g.Tags.document(), set("ipPermissions", g.Ingress, Rule.document),
				set("ipPermissionsEgress", g.Egress, Rule.document))
		},
	}.answer(s, r, groups)
}

func (r Rule) document() document {
	list, field := "ipRanges", "cidrIp"
	if strings.HasPrefix(r.Source, "sg-") {
		list, field = "groups", "groupId"
	} else if strings.Contains(r.Source, ":") {
		list, field = "ipv6Ranges", "cidrIpv6"
	}
	return join(text("ipProtocol", r.Protocol), text("fromPort", r.From), text("toPort", r.To), el(list, el("item", text(field, r.Source))))
}
