package review

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/disks"
	"github.com/nebula/nebula/internal/finding"
	"github.com/nebula/nebula/providers"
)

const (
	// listTimeout bounds the listing of the accounts.
	listTimeout = 10 * time.Second
	// slowRelease is longer than any provider takes to confirm that an instance is gone.
	slowRelease = 10 * time.Minute
)

// checkOrphans looks for what bills and serves no Pod. Only an administrator's check calls the clouds.
func (r *Reconciler) checkOrphans(ctx context.Context, v *view, inView []v1alpha1.NodeClaim) []v1alpha1.Finding {
	check := finding.Check{Name: "orphans"}
	for i := range inView {
		claim := &inView[i]
		_, connected := r.Registry.Account(claims.Account(claim))
		switch {
		case !connected && !claims.Local(claim) && claims.Held(claim):
			check.Fail("give working credentials for that same account", "the instance of Pod %s cannot be reached or ended: its account at %s is not connected",
				claims.PodKey(claim), claim.Spec.Provider)
		case claim.DeletionTimestamp != nil && r.Clock.Since(claim.DeletionTimestamp.Time) > slowRelease:
			check.Fail("restore the route to the provider, or its permissions; assume that the instance is billing",
				"the instance of Pod %s has been ending since %s: %s", claims.PodKey(claim), claim.DeletionTimestamp.UTC().Format(time.RFC3339), claim.Status.Message)
		}
	}
	r.checkDisks(ctx, &check, v)
	if !v.whole() {
		check.Skip("have an administrator run this", "instances that belong to no Pod are in no namespace")
		return check.Or("")
	}

	// A claim or a Disk is saved before the cloud is called, so a later list has them all. The earlier one has the claims that have ended since.
	listings := r.listAccounts(ctx)
	var (
		later  v1alpha1.NodeClaimList
		stored v1alpha1.DiskList
	)
	if err := errors.Join(r.Live.List(ctx, &later), r.Live.List(ctx, &stored)); err != nil {
		check.Skip("run this again", "the NodeClaims and Disks could not be listed: %v", err)
		return check.Or("")
	}
	claimed := map[providers.Key]bool{}
	for _, claim := range slices.Concat(inView, later.Items) {
		claimed[claims.Instance(r.InstallID, &claim).Key] = true
	}
	for _, l := range listings {
		if l.err != nil {
			check.Fail("restore the route to the provider, or its permissions", "account %s could not be searched for instances: %v", l.account, l.err)
		} else if l.volumesErr != nil {
			check.Skip("to use disks, give the account the permissions that its provider's page lists", "account %s could not be searched for volumes: %v", l.account, l.volumesErr)
		}
		for _, instance := range l.instances {
			if instance.Key.Install == r.InstallID && !claimed[instance.Key] {
				check.Fail("the sweep ends it within a few minutes; if it stays, read the leader's log, and end it in the provider's console",
					"instance %s in %s of account %s belongs to no NodeClaim", instance.ID, instance.Region, l.account)
			}
		}
		for _, volume := range disks.Orphans(l.volumes, stored.Items) {
			check.Fail("it bills, and may hold files: recover them as docs/disks.md says, or delete it at the provider, where its tag, label or name ends in the key",
				"the volume with key %s in %s of account %s belongs to no Disk", volume.Key, cmp.Or(volume.Region, "any region"), l.account)
		}
	}
	return check.Or("every instance belongs to a Pod, and every volume to a Disk")
}

// listing is what an account has.
type listing struct {
	account         providers.AccountRef
	instances       []providers.Instance
	volumes         []providers.DiskRef
	err, volumesErr error
}

func (r *Reconciler) listAccounts(ctx context.Context) (listings []*listing) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	var wg sync.WaitGroup
	for _, name := range r.Registry.Names() {
		for _, account := range r.Registry.Accounts(name) {
			l := &listing{account: account.Ref}
			listings = append(listings, l)
			wg.Go(func() { l.instances, l.err = providers.ListReachable(ctx, account.Provider) })
			if keeper, ok := account.Provider.(providers.DiskKeeper); ok {
				wg.Go(func() { l.volumes, l.volumesErr = keeper.ListDisks(ctx) })
			}
		}
	}
	wg.Wait()
	return listings
}

// checkDisks reports those that are lost, and those that are paid for while no Sandbox has them.
func (r *Reconciler) checkDisks(ctx context.Context, check *finding.Check, v *view) {
	var list v1alpha1.DiskList
	if err := r.Client.List(ctx, &list, client.InNamespace(v.namespace)); err != nil {
		check.Skip("run this again", "the Disks could not be listed: %v", err)
	}
	for _, disk := range list.Items {
		key, sandbox := client.ObjectKeyFromObject(&disk), client.ObjectKey{Namespace: disk.Namespace, Name: disk.Labels[v1alpha1.LabelSandbox]}
		switch {
		case disk.Status.Phase == v1alpha1.DiskLost:
			check.Fail("restore the volume at the provider, or delete the Disk", "Disk %s is lost: %s", key, disk.Status.Message)
		case disk.DeletionTimestamp != nil && r.Clock.Since(disk.DeletionTimestamp.Time) > slowRelease:
			check.Warn("remove what its message names; assume that the volume is billing", "Disk %s is still being deleted: %s", key, disk.Status.Message)
		case disk.Pinned() && disk.Status.Holder == nil && disk.DeletionTimestamp == nil && r.Client.Get(ctx, sandbox, &v1alpha1.Sandbox{}) != nil:
			check.Warn("delete it once its files are not needed", "Disk %s keeps %s at %s, and no Sandbox has it", key, &disk.Spec.Size, disk.Status.Provider)
		}
	}
}
