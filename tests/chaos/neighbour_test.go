package chaos

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/providers/aws"
	"github.com/nebula/nebula/providers/modal"
	ec2cloud "github.com/nebula/nebula/tests/clouds/ec2"
	modalcloud "github.com/nebula/nebula/tests/clouds/modal"
)

// neighbour is the ID of another install in the same accounts. To ours, all that it has looks like an orphan.
const neighbour = "0123456789abcdef"

// settleNeighbour gives it an instance with a disk in each cloud, and all that goes with them.
func (w *world) settleNeighbour(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, settleTime)
	defer cancel()
	return errors.Join(
		launchWithDisk(ctx, aws.Driver{AgentDir: w.dir}, w.awsCredentials(ec2cloud.DefaultKey).Data),
		launchWithDisk(ctx, modal.Driver{AgentDir: w.dir}, w.modalCredentials(modalcloud.DefaultToken).Data),
	)
}

func launchWithDisk(ctx context.Context, driver providers.Driver, settings providers.Settings) error {
	provider, err := driver.Open(providers.Config{InstallID: neighbour, InstallKey: make([]byte, 32), Settings: settings, Log: logr.Discard()})
	if err != nil {
		return err
	}
	go provider.Run(ctx, func(providers.Event) {})
	var instance providers.Instance
	done := await(ctx, func() bool {
		offers := provider.Offers(providers.Needs{})
		if len(offers) == 0 {
			return false
		}
		req := providers.LaunchRequest{
			Key: providers.Key{Install: neighbour, Claim: "theirs-" + types.UID(driver.Name()), Attempt: 1}, Offer: offers[0], Pod: doomedPod("theirs", withGate),
			Disks: []providers.Disk{{Key: providers.NewDiskKey("theirs", 1), Namespace: tenant, Name: "theirs", GiB: 1, New: true}},
		}
		if instance.ID == "" {
			if instance, err = provider.Launch(ctx, req); err != nil {
				return false
			}
		}
		_, err = provider.(providers.DiskKeeper).AttachDisks(ctx, instance.Ref, req.Disks)
		return err == nil
	})
	if !done {
		return fmt.Errorf("the neighbour got no instance on %s: %w", driver.Name(), errors.Join(err, ctx.Err()))
	}
	return nil
}
