package claims

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

// masterPort is torchrun's default.
const masterPort = "29500"

// Crew is the claims of one launch of a gang. They share memory with the cache: do not change them.
type Crew []v1alpha1.NodeClaim

// CrewOf returns the crew that a claim belongs to, or none if it has no gang.
func CrewOf(ctx context.Context, cache client.Reader, claim *v1alpha1.NodeClaim) (Crew, error) {
	if claim.Spec.Gang == nil {
		return nil, nil
	}
	return ByLaunch.List(ctx, cache, claim.Spec.Gang.Launch)
}

// All reports whether something is true of every claim that is left.
func (c Crew) All(holds func(*v1alpha1.NodeClaim) bool) bool {
	for i := range c {
		if !holds(&c[i]) {
			return false
		}
	}
	return true
}

// Intact reports whether every member has a claim, and none has been refused or given up. Nothing is launched otherwise.
func (c Crew) Intact() bool {
	return len(c) > 0 && len(c) == int(c[0].Spec.Gang.Members) &&
		c.All(func(claim *v1alpha1.NodeClaim) bool { return !claim.Refused() && !Ending(claim) })
}

// Bound reports whether every member holds an instance. No member is ungated before.
func (c Crew) Bound() bool {
	return c.Intact() && c.All(func(claim *v1alpha1.NodeClaim) bool { return claim.Status.Phase == v1alpha1.ClaimBound })
}

// CallOff revokes one member that has no instance yet, and reports whether there was one. That write carries a lock,
// so it fails if the crew has become Bound since it was read, and may have been ungated. Another member's would not.
func (c Crew) CallOff(ctx context.Context, writer client.Client, why v1alpha1.Revocation) (bool, error) {
	i := slices.IndexFunc(c, func(claim v1alpha1.NodeClaim) bool { return !Held(&claim) })
	if i < 0 {
		return false, nil
	}
	return true, Revoke(ctx, writer, &c[i], why)
}

// Introduced reports whether every member has the others' addresses. None starts before, so none can
// finish and take its address with it.
func (c Crew) Introduced() bool {
	return len(c) > 0 && c.All(func(claim *v1alpha1.NodeClaim) bool { return len(claim.Status.Gang.Peers) > 0 })
}

// Excuses reports whether a member's claim may be removed. Until the others have been told of its
// failure, it is the only record of that.
func (c Crew) Excuses(member *v1alpha1.NodeClaim) bool {
	return member.Status.Gang.Succeeded || c.Disbanded()
}

// Disbanded reports whether every member that is left has succeeded or been told to stop.
func (c Crew) Disbanded() bool {
	return c.All(func(claim *v1alpha1.NodeClaim) bool { return Ending(claim) || claim.Status.Gang.Succeeded })
}

// Peers returns the addresses of the members of a claim's gang, with no gaps.
func Peers(claim *v1alpha1.NodeClaim) []string {
	return slices.DeleteFunc(slices.Clone(claim.Status.Gang.Peers), func(address string) bool { return address == "" })
}

// GangEnv returns the variables that tell an introduced member about its gang, or none for any other Pod.
func GangEnv(claim *v1alpha1.NodeClaim) []providers.EnvVar {
	peers := Peers(claim)
	if claim.Spec.Gang == nil || len(peers) == 0 {
		return nil
	}
	rank, size := strconv.Itoa(int(claim.Spec.Gang.Rank)), strconv.Itoa(int(claim.Spec.Gang.Size))
	return []providers.EnvVar{
		{Name: "NEBULA_GANG_RANK", Value: rank},
		{Name: "NEBULA_GANG_SIZE", Value: size},
		{Name: "NEBULA_GANG_PEERS", Value: strings.Join(claim.Status.Gang.Peers, ",")},
		{Name: "MASTER_ADDR", Value: peers[0]},
		{Name: "MASTER_PORT", Value: masterPort},
		// torchrun takes the default of each flag from PET_ and its name.
		{Name: "PET_NNODES", Value: size},
		{Name: "PET_NODE_RANK", Value: rank},
		{Name: "PET_MASTER_ADDR", Value: peers[0]},
		{Name: "PET_MASTER_PORT", Value: masterPort},
	}
}
