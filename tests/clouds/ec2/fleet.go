package ec2

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// pool is one way to fill a fleet: a template with one of its overrides.
type pool struct {
	Instance
	template *Template
	override params
	vCPUs    int
	// rank orders the pools by the fleet's allocation strategy.
	rank float64
	// failure is why it can launch nothing.
	failure *Error
}

// createFleet fails only for a request that is malformed. What goes wrong with a launch is reported in a successful reply.
func (s *Server) createFleet(r *request) (document, *Error) {
	return s.once(r, func() (document, *Error) {
		target := r.under("TargetCapacitySpecification")
		market, wanted := Market(target.get("DefaultTargetCapacityType")), target.number("TotalTargetCapacity")
		if r.get("Type") != "instant" || wanted < 1 || market != Spot && market != OnDemand {
			return "", refuse("InvalidParameterValue", "The stand-in launches instant fleets with a target capacity of Spot or on-demand instances.")
		}
		tags, badTags := s.creationTags(r, "fleet", "instance", "volume", "network-interface")
		pools, badPools := s.pools(r, market)
		if failure := cmp.Or(badTags, badPools, s.imply(r, "ec2:RunInstances")); failure != nil {
			return "", failure
		}
		if !s.take(r, "launched instances", 1000, 2, wanted) {
			return "", errThrottled
		}
		fleet := s.newID("fleet")
		var launched, failed []document
		for _, p := range pools {
			var ids []string
			for wanted > 0 {
				if failure := cmp.Or(p.failure, s.capacity(p), p.tag(tags, fleet), s.showTags(p)); failure != nil {
					failed = append(failed, el("item", p.document(), text("errorCode", failure.Code), text("errorMessage", failure.Message)))
					break
				}
				ids, wanted = append(ids, s.launch(r, p)), wanted-1
			}
			if ids != nil {
				launched = append(launched, el("item", p.document(), words("instanceIds", ids...), text("instanceType", p.Type),
					text("availabilityZone", p.Zone), text("subnetId", p.Subnet)))
			}
		}
		if launched == nil && len(s.faults.Shortages) > 0 {
			s.hits.SoldOut++
		}
		return text("fleetId", fleet) + el("errorSet", failed...) + el("fleetInstanceSet", launched...), nil
	})
}

func (s *Server) pools(r *request, market Market) (pools []*pool, _ *Error) {
	for _, config := range r.members("LaunchTemplateConfigs") {
		reference, overrides := config.under("LaunchTemplateSpecification"), config.members("Overrides")
		t, failure := s.template(r, reference)
		if failure != nil {
			return nil, failure
		}
		if !slices.Contains([]string{"1", "$Latest", "$Default"}, reference.get("Version")) {
			return nil, refuse("InvalidLaunchTemplateId.VersionNotFound", "A fleet must name a version that its template has.")
		}
		spec := t.Spec
		if failure := spec.setUserData(reference.get("LaunchTemplateSpecificationUserData")); failure != nil {
			return nil, failure
		}
		if overrides == nil {
			overrides = []params{nil}
		}
		for _, override := range overrides {
			p := &pool{template: t, override: override, Instance: Instance{
				Scope: r.Scope, Spec: spec.with(override), Market: market, Template: t.ID, ClientToken: r.get("ClientToken"),
			}}
			p.failure = cmp.Or(s.place(r, p), s.equip(r, p))
			if p.failure == nil && slices.ContainsFunc(pools, func(o *pool) bool { return o.Type == p.Type && o.Subnet == p.Subnet }) {
				return nil, refuse("InvalidFleetConfig", "The fleet has duplicate instance pools.")
			}
			pools = append(pools, p)
		}
	}
	if len(pools) == 0 || len(pools) > 300 {
		return nil, refuse("InvalidFleetConfig", "A fleet has from 1 to 300 launch specifications.")
	}
	slices.SortStableFunc(pools, func(a, b *pool) int { return cmp.Compare(a.rank, b.rank) })
	return pools, nil
}

// place settles a pool's network.
func (s *Server) place(r *request, p *pool) *Error {
	zone := p.override.get("AvailabilityZone")
	subnets := where(s.subnets(r), func(n Subnet) bool {
		return (n.ID == p.Subnet || p.Subnet == "" && n.Default) && (zone == "" || zone == n.Zone)
	})
	if len(subnets) == 0 && p.Subnet == "" {
		return refuse("VPCIdNotSpecified", "There is no default subnet to launch in.")
	} else if len(subnets) == 0 {
		return refuse("InvalidSubnetID.NotFound", "The subnet ID '%s' does not exist", p.Subnet)
	}
	p.Subnet, p.Zone, p.VPC = subnets[0].ID, subnets[0].Zone, subnets[0].VPC
	p.AssociatePublicIP = cmp.Or(p.AssociatePublicIP, &subnets[0].Default)
	if p.Groups == nil {
		p.Groups = []string{DefaultGroup(p.VPC)}
	}
	if len(p.Groups) > 5 {
		return refuse("SecurityGroupsPerInstanceLimitExceeded", "An instance has at most 5 security groups.")
	}
	groups, failure := named(s.groupsOf(r), p.Groups, (*Group).id, "InvalidGroup.NotFound")
	if slices.ContainsFunc(groups, func(g *Group) bool { return g.VPC != p.VPC }) {
		return refuse("InvalidParameter", "A security group and the subnet %s belong to different networks.", p.Subnet)
	}
	return failure
}

// equip settles a pool's type, image and disks.
func (s *Server) equip(r *request, p *pool) *Error {
	if parameter, ok := strings.CutPrefix(p.Image, "resolve:ssm:"); ok {
		p.Image = imageAt(r.Region, parameter)
		if failure := s.imply(r, "ssm:GetParameters"); failure != nil {
			return failure
		}
	}
	if p.Profile != "" {
		if failure := s.imply(r, "iam:PassRole"); failure != nil {
			return failure
		}
	}
	images, failure := named(Images(r.Region), []string{p.Image}, Image.id, "InvalidAMIID.NotFound")
	offerings := where(offeringsIn(r.Region), func(o offering) bool { return o.name == p.Type && o.zone.zoneName() == p.Zone })
	switch {
	case failure != nil:
		return failure
	case len(offerings) == 0:
		return refuse("Unsupported", "The instance type %s is not supported in %s.", p.Type, p.Zone)
	case offerings[0].arch != images[0].Arch:
		return refuse("InvalidParameterValue", "The architecture of %s is not that of the AMI.", p.Type)
	}
	p.vCPUs, p.rank = offerings[0].vCPUs, offerings[0].price(p.Market)
	if limit, err := strconv.ParseFloat(p.override.get("MaxPrice"), 64); err == nil && p.Market == Spot && limit < p.rank {
		return refuse("SpotMaxPriceTooLow", "The Spot price is %s.", dollars(p.rank))
	}
	if strings.HasSuffix(r.get(map[Market]string{Spot: "SpotOptions", OnDemand: "OnDemandOptions"}[p.Market]+".AllocationStrategy"), "prioritized") {
		p.rank, _ = strconv.ParseFloat(cmp.Or(p.override.get("Priority"), "Inf"), 64)
	}
	// A mapping under any other name adds a disk, and leaves the root as the image has it.
	root := slices.IndexFunc(p.Volumes, func(v Volume) bool { return v.Device == images[0].RootDevice })
	if root < 0 {
		root, p.Volumes = len(p.Volumes), append(p.Volumes, Volume{Device: images[0].RootDevice, Type: "gp3", DeleteOnTermination: true})
	}
	if p.Volumes[root].GiB = cmp.Or(p.Volumes[root].GiB, imageGiB); p.Volumes[root].GiB < imageGiB || p.Volumes[root].GiB > 65536 {
		return refuse("InvalidBlockDeviceMapping", "The root volume must have from %d to 65536 GiB.", imageGiB)
	}
	return nil
}

// capacity says why a pool cannot launch one more instance now.
func (s *Server) capacity(p *pool) *Error {
	if p.failure != nil {
		return nil
	}
	if limit, ok := s.faults.Quotas[p.quota()]; ok {
		used := p.vCPUs
		for _, i := range s.instances {
			if i.Scope == p.Scope && i.active() && i.quota() == p.quota() {
				used += i.vCPUs
			}
		}
		if used > limit && p.Market == Spot {
			return refuse("MaxSpotInstanceCountExceeded", "Max spot instance count exceeded")
		} else if used > limit {
			return refuse("VcpuLimitExceeded", "The request needs more than your current vCPU limit of %d for this instance bucket.", limit)
		}
	}
	if slices.ContainsFunc(s.faults.Shortages, func(x Shortage) bool { return x.covers(&p.Instance) }) {
		return refuse("InsufficientInstanceCapacity", "There is not enough %s capacity in %s.", p.Type, p.Zone)
	}
	return nil
}

// tag lays the fleet's tags over the template's, and adds those of EC2 itself.
func (p *pool) tag(tags map[string]Tags, fleet string) *Error {
	merged := func(kind string) Tags {
		all := Tags{}
		maps.Copy(all, p.template.LaunchTags[kind])
		maps.Copy(all, tags[kind])
		return all
	}
	p.Fleet, p.Tags, p.InterfaceTags = fleet, merged("instance"), merged("network-interface")
	if len(p.Tags) > maxTags {
		return errTooManyTags
	}
	maps.Copy(p.Tags, Tags{"aws:ec2:fleet-id": fleet, "aws:ec2launchtemplate:id": p.Template, "aws:ec2launchtemplate:version": "1"})
	for i := range p.Volumes {
		p.Volumes[i].Tags = merged("volume")
	}
	return nil
}

// showTags refuses a tag that instance metadata is to show and cannot.
func (s *Server) showTags(p *pool) *Error {
	if shown := p.Metadata.Tags == "enabled" || p.Metadata.Tags == "" && s.faults.MetadataTags; !shown {
		return nil
	}
	for key := range p.Tags {
		if strings.ContainsAny(key, "/ ") {
			return refuse("InvalidParameterValue", "'%s' is not a valid tag key.", key)
		}
	}
	return nil
}

func (p *pool) document() document {
	return text("lifecycle", p.Market) + el("launchTemplateAndOverrides",
		el("launchTemplateSpecification", text("launchTemplateId", p.Template), text("version", 1)),
		el("overrides", text("instanceType", p.override.get("InstanceType")), text("subnetId", p.override.get("SubnetId")),
			text("availabilityZone", p.override.get("AvailabilityZone")), text("imageId", p.override.get("ImageId"))))
}
