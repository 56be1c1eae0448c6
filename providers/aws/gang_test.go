package aws

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	. "github.com/onsi/gomega"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
	standin "github.com/nebula/nebula/tests/clouds/ec2"
)

func (r rig) member(gang string) providers.LaunchRequest {
	req := r.request()
	req.Gang = strings.Repeat(gang, 32)
	return req
}

// groupOf returns the security group of a gang that has not been deleted, if there is one.
func (r rig) groupOf(gang string) standin.Group {
	for _, group := range r.server.Ledger().Groups {
		if group.Deleted.IsZero() && group.Tags[tagGang] == strings.Repeat(gang, 32) {
			return group
		}
	}
	return standin.Group{}
}

// withOwnGroups returns a rig whose administrator supplies some security groups, and their IDs.
func withOwnGroups(t *testing.T, count int) (rig, []string) {
	owner := newRig(t, standin.Faults{}, SettingRegions, east)
	var ids []string
	for i := range count {
		made, err := owner.region(east).ec2.CreateSecurityGroup(t.Context(), &ec2.CreateSecurityGroupInput{
			GroupName: new(fmt.Sprint("own-", i)), Description: new("own"),
		})
		owner.Expect(err).NotTo(HaveOccurred())
		ids = append(ids, *made.GroupId)
	}
	settings := withKey(owner.server.URL(), standin.DefaultKey, SettingRegions, east, SettingPerRegion, east+": {securityGroups: ["+strings.Join(ids, ",")+"]}")
	return rig{idleSuite(t, settings).NewRig(t), owner.server}, ids
}

func TestAGangsGroupHoldsAndAdmitsOnlyItsMembers(t *testing.T) {
	// A gang in Nebula's own group needs no more than any other launch does.
	r := newRig(t, standin.Faults{Denied: []string{"ec2:AuthorizeSecurityGroupEgress", "ec2:RevokeSecurityGroupEgress"}})
	req := r.member("a")
	first, other, loner := r.launch(req), r.launch(r.member("b")), r.launch(r.request())
	r.Open()
	second, group := r.launch(r.member("a")), r.groupOf("a")
	r.Expect(r.launch(req)).To(Equal(first))

	r.Expect(group.Ingress).To(ConsistOf(standin.Rule{Protocol: "-1", Source: group.ID}))
	r.Expect(r.record(first).Groups).To(And(ConsistOf(r.record(loner).Groups[0], group.ID), Equal(r.record(second).Groups)))
	r.Expect(slices.Concat(r.record(other).Groups, r.record(loner).Groups)).NotTo(ContainElement(group.ID))

	address := func() (string, error) {
		return r.Provider.(providers.Addresser).Address(t.Context(), first, req.Pod, providers.Inputs{})
	}
	r.Eventually(address).Should(Equal(r.record(first).PrivateIP))
}

func TestAGangLetsNothingOutThatTheAdministratorsGroupsKeepIn(t *testing.T) {
	r, own := withOwnGroups(t, 1)
	for _, action := range []string{
		"ec2:CreateSecurityGroup", "ec2:AuthorizeSecurityGroupIngress", "ec2:AuthorizeSecurityGroupEgress", "ec2:RevokeSecurityGroupEgress",
	} {
		r.server.SetFaults(standin.Faults{Denied: []string{action}})
		r.Expect(r.Launch(r.member("a"))).Error().To(And(
			MatchError(providers.ErrCredentials), MatchError(ContainSubstring("a gang needs "+action)), WithTransform(scopeOf, Equal(v1alpha1.ScopeClaim))))
		r.Expect(r.record(r.launch(r.request())).Groups).To(Equal(own))
	}
	r.server.SetFaults(standin.Faults{})
	ref, group := r.launch(r.member("a")), r.groupOf("a")
	r.Expect(r.record(ref).Groups).To(ConsistOf(own[0], group.ID))
	members := ConsistOf(standin.Rule{Protocol: "-1", Source: group.ID})
	r.Expect(group).To(And(HaveField("Ingress", members), HaveField("Egress", members)))
}

func TestAGroupTooManyRefusesOnlyTheGang(t *testing.T) {
	r, _ := withOwnGroups(t, 5)
	r.Expect(r.Launch(r.member("a"))).Error().To(And(
		MatchError(ContainSubstring("give fewer securityGroups")), WithTransform(scopeOf, Equal(v1alpha1.ScopeClaim))))
	r.launch(r.request())
}

func TestAGangOutlivesTheRemovalOfItsGroup(t *testing.T) {
	r, _ := withOwnGroups(t, 1)
	r.server.SetFaults(standin.Faults{Shortages: []standin.Shortage{{}}})
	r.Expect(r.Launch(r.member("a"))).Error().To(MatchError(providers.ErrNoCapacity))
	r.server.SetFaults(standin.Faults{})
	r.Expect(r.region(east).deleteGroup(t.Context(), new(r.groupOf("a").ID))).To(BeFalse())

	r.Expect(r.Launch(r.member("a"))).Error().To(And(MatchError(providers.ErrNoCapacity), WithTransform(scopeOf, Equal(v1alpha1.ScopeClaim))))
	r.launch(r.member("a"))
}

func TestAnyManagerRemovesWhatAGangLeftWhileTheRegionStaysBusy(t *testing.T) {
	r := newRig(t, standin.Faults{Shortages: []standin.Shortage{{}}})
	ctx := t.Context()
	r.Expect(r.Launch(r.member("a"))).Error().To(MatchError(providers.ErrNoCapacity))
	r.server.SetFaults(standin.Faults{})
	member, loner := r.launch(r.member("b")), r.launch(r.request())
	r.Open()
	now := time.Now()
	sweep := func() []string {
		_, err := r.region(east).sweepGangs(ctx, now, gangIdle)
		r.Expect(err).NotTo(HaveOccurred())
		now = now.Add(gangIdle)
		return r.server.Ledger().Leftovers()
	}
	shared := r.record(loner)
	staying := []string{shared.ID, shared.Volumes[0].ID, shared.Template, shared.Groups[0]}

	before := r.server.Ledger().Leftovers()
	r.Expect(sweep()).To(Equal(before), "another process may be launching them")
	r.Expect(sweep()).To(ConsistOf(append(staying, member.ID, r.record(member).Volumes[0].ID, r.groupOf("b").ID)))
	r.Expect(r.server.Ledger().Count("ec2:DeleteSecurityGroup")).To(Equal(1), "a group that is in use is not even tried")

	r.Expect(r.Provider.Terminate(ctx, member)).To(Succeed())
	r.Eventually(r.list).Should(HaveLen(1))
	r.Expect(sweep()).To(ConsistOf(staying))
	sweep()
	r.Expect(r.region(east).gangs.known()).To(BeFalse())

	r.Expect(r.Provider.Terminate(ctx, r.launch(r.member("b")))).To(Succeed())
	r.Expect(r.Provider.Terminate(ctx, loner)).To(Succeed())
	r.Eventually(r.list).Should(BeEmpty())
	r.Expect(r.Provider.(providers.Cleaner).CleanUp(ctx)).To(Succeed())
	r.Expect(r.server.Ledger().Leftovers()).To(BeEmpty())
}
