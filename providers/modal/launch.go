package modal

import (
	"context"
	"errors"
	"fmt"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc/codes"

	"github.com/nebula/nebula/providers"
)

// Launch implements providers.Instances.
func (p *provider) Launch(ctx context.Context, req providers.LaunchRequest) (providers.Instance, error) {
	if err := p.billing.check(time.Now()); err != nil {
		return providers.Instance{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	box, err := p.launch(ctx, req)
	err = launchError(err)
	if p.billing.record(err, time.Now()) {
		p.announce(providers.OffersChanged, providers.Key{})
	}
	if err == nil && box.State != providers.Gone {
		p.watchLaunched(box)
	}
	return box.Instance, err
}

func (p *provider) launch(ctx context.Context, req providers.LaunchRequest) (sandbox, error) {
	if len(req.Pod.Spec.Containers) != 1 {
		return sandbox{}, invalid("a Modal sandbox runs exactly one container")
	}
	c, err := p.connect(ctx, &p.calls)
	if err != nil {
		return sandbox{}, err
	}
	appID, err := p.appID(ctx, c, true)
	if err != nil {
		return sandbox{}, err
	}
	image, err := p.image(ctx, c, appID, req)
	if err != nil {
		return sandbox{}, err
	}
	if err := p.pacer.wait(ctx, req.Key); err != nil {
		return sandbox{}, err
	}
	// The name keeps out a second sandbox only while the first one runs.
	if id, err := c.idByTags(ctx, appID, req.Key); err != nil {
		return sandbox{}, err
	} else if id != "" {
		return p.adopt(ctx, c, providers.Ref{Key: req.Key, ID: id})
	}
	mounts, err := p.mounts(ctx, c, req)
	if err != nil {
		return sandbox{}, err
	}

	box := sandbox{digest: image.config.digest, config: image.config, Instance: providers.Instance{
		Ref:    providers.Ref{Key: req.Key, Region: req.Offer.Region},
		Expiry: time.Unix(time.Now().Add(p.settings.lifetime.Truncate(time.Second)).Unix(), 0),
	}}
	id, scheduled, err := c.create(ctx, appID, p.definition(req, image.id, mounts), box.tags())
	switch {
	case statusOf(err).Code() == codes.AlreadyExists:
		return p.adopt(ctx, c, providers.Ref{Key: req.Key})
	case err != nil:
		return sandbox{}, err
	}
	box.ID = id
	box.setScheduled(scheduled)
	return box, nil
}

// adopt returns the sandbox that an earlier launch made. Since there is one, no failure is a refusal.
func (p *provider) adopt(ctx context.Context, c *client, ref providers.Ref) (sandbox, error) {
	box, err := p.find(ctx, c, ref)
	if err != nil {
		return box, errors.New("looking up the sandbox of an earlier launch: " + messageOf(err))
	}
	return box, nil
}

// create does not wait for a GPU. The SDK's Create does, and ends the sandbox if its context ends first.
func (c *client) create(ctx context.Context, appID string, definition *pb.Sandbox, tags []*pb.SandboxTag) (id string, scheduled bool, err error) {
	if definition.GetResources().GetGpuConfig().GetCount() > 0 {
		var reply *pb.SandboxCreateResponse
		reply, err = c.rpc.SandboxCreate(ctx, pb.SandboxCreateRequest_builder{AppId: appID, Definition: definition, Tags: tags}.Build())
		id = reply.GetSandboxId()
	} else {
		var reply *pb.SandboxCreateV2Response
		reply, err = c.rpc.SandboxCreateV2(ctx, pb.SandboxCreateV2Request_builder{AppId: appID, Definition: definition, Tags: tags}.Build())
		id, scheduled = reply.GetSandboxId(), reply.GetTaskId() != ""
	}
	if err != nil {
		return "", false, fmt.Errorf("creating the sandbox: %w", err)
	}
	return id, scheduled, nil
}
