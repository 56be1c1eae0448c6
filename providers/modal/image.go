package modal

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/distribution/reference"
	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/internal/pause"
	"github.com/nebula/nebula/providers"
)

const (
	buildTimeout = time.Hour
	// imageMemory is how long one build serves new Pods, and so how late a moved tag may be noticed.
	imageMemory = 5 * time.Minute
	// buildPatience is how long after a build begins launches wait for it. An image that Modal has takes less.
	buildPatience = time.Second
)

// imageSource is all that decides a build. Pods share one only when they have the same login.
type imageSource struct {
	// name is a full, valid reference with a tag or a digest.
	name  string
	login login
	// inspect asks for the image's own ENTRYPOINT and CMD.
	inspect bool
	// refresh overrules Modal's cache, which never looks at a tag twice.
	refresh bool
}

type image struct {
	id string
	// config is set when the image was inspected.
	config imageConfig
}

// parseImage accepts only the grammar of a reference, which has no room for a second Dockerfile word or line.
func parseImage(text string) (reference.Named, error) {
	named, err := reference.ParseDockerRef(text)
	if err != nil {
		return nil, invalid("image %q is not a valid reference, such as registry.example.com/team/app:1.0", text)
	}
	return named, nil
}

func sourceOf(c *corev1.Container, registryAuth []byte) (imageSource, error) {
	named, err := parseImage(c.Image)
	if err != nil {
		return imageSource{}, err
	}
	_, pinned := named.(reference.Digested)
	source := imageSource{name: named.String(), inspect: len(c.Command) == 0}
	source.refresh = c.ImagePullPolicy == corev1.PullAlways && !pinned && !source.inspect
	source.login, err = findLogin(registryAuth, named)
	return source, err
}

// pinned returns the source of one digest of the image.
func (s imageSource) pinned(sum digest.Digest) imageSource {
	name, _, byDigest := strings.Cut(s.name, "@")
	if !byDigest {
		name = name[:strings.LastIndex(name, ":")]
	}
	s.name = name + "@" + sum.String()
	return s
}

// image returns the Pod's image at Modal, or ErrThrottled while that is being built.
func (p *provider) image(ctx context.Context, c *client, appID string, req providers.LaunchRequest) (image, error) {
	container := &req.Pod.Spec.Containers[0]
	source, err := sourceOf(container, req.RegistryAuth)
	if err != nil {
		return image{}, err
	}
	build := p.images.start(p.life, source, func(ctx context.Context) (image, error) {
		built, err := p.build(ctx, c, appID, source)
		return built, launchError(err)
	})
	ctx, cancel := context.WithDeadline(ctx, build.began.Add(buildPatience))
	defer cancel()
	if !build.await(ctx) {
		return image{}, later(min(max(time.Since(build.began)/10, buildPatience), 10*time.Second), "Modal is building image "+container.Image)
	}
	return build.value, build.err
}

func (p *provider) build(ctx context.Context, c *client, appID string, source imageSource) (built image, err error) {
	if source.inspect {
		config, err := p.inspect(ctx, source)
		if errors.Is(err, providers.ErrInvalidRequest) {
			return built, err
		} else if err != nil {
			// Left unknown, one tenant's failing registry would end up blocking the offer for all.
			return built, invalid("%v", err)
		}
		// Modal must run the very image whose command was read.
		built.config, source = config, source.pinned(config.digest)
	}
	named, err := parseImage(source.name)
	if err != nil {
		return built, err
	}
	// Modal would run the ENTRYPOINT at once, with the idle command as its arguments.
	definition := pb.Image_builder{DockerfileCommands: []string{"FROM " + reference.FamiliarString(named), "ENTRYPOINT []"}}

	callCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if source.login != (login{}) {
		secret, err := c.rpc.SecretGetOrCreate(callCtx, pb.SecretGetOrCreateRequest_builder{
			ObjectCreationType: pb.ObjectCreationType_OBJECT_CREATION_TYPE_EPHEMERAL,
			EnvironmentName:    c.environment,
			EnvDict:            map[string]string{"REGISTRY_USERNAME": source.login.Username, "REGISTRY_PASSWORD": source.login.Password},
		}.Build())
		if err != nil {
			return built, err
		}
		definition.ImageRegistryConfig = pb.ImageRegistryConfig_builder{
			RegistryAuthType: pb.RegistryAuthType_REGISTRY_AUTH_TYPE_STATIC_CREDS, SecretId: secret.GetSecretId(),
		}.Build()
		// Modal caches by definition, for the whole workspace. Only this login can repeat this one.
		mark := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", p.install, source.login.Username, source.login.Password))
		definition.DockerfileCommands = append(definition.DockerfileCommands, fmt.Sprintf("ENV NEBULA_PULL=%x", mark[:16]))
	}
	reply, err := c.rpc.ImageGetOrCreate(callCtx, pb.ImageGetOrCreateRequest_builder{
		AppId: appID, Image: definition.Build(), BuilderVersion: c.builderVersion, ForceBuild: source.refresh,
	}.Build())
	if err != nil {
		return built, err
	}
	built.id = reply.GetImageId()

	result := reply.GetResult()
	if !ended(result) {
		if result, err = c.awaitBuild(ctx, built.id); err != nil {
			return built, err
		}
	}
	switch result.GetStatus() {
	case pb.GenericResult_GENERIC_STATUS_SUCCESS:
		return built, nil
	case pb.GenericResult_GENERIC_STATUS_TERMINATED, pb.GenericResult_GENERIC_STATUS_INTERNAL_FAILURE:
		return built, fmt.Errorf("the build of image %s was cut short at Modal: %s", source.name, describeResult(result))
	}
	return built, invalid("Modal could not build image %s: %s", source.name, cmp.Or(strings.TrimSpace(result.GetException()), describeResult(result)))
}

// awaitBuild rejoins a build by its ID when the stream breaks. To ask for the image again could force a second build.
func (c *client) awaitBuild(ctx context.Context, id string) (*pb.GenericResult, error) {
	const firstRetry, lastRetry = 250 * time.Millisecond, 32 * time.Second
	for cursor, delay := "", firstRetry; ; {
		before := cursor
		result, err := c.followBuild(ctx, id, &cursor)
		if ended(result) {
			return result, nil
		}
		if err == nil || cursor != before {
			delay = firstRetry
		}
		if err != nil {
			if !transient(err) || delay > lastRetry || !pause.For(ctx, delay) {
				return nil, fmt.Errorf("following the image's build: %w", err)
			}
			delay *= 2
		}
	}
}

// followBuild waits a while for a build's result, and returns nil if there is none yet.
func (c *client) followBuild(ctx context.Context, id string, cursor *string) (*pb.GenericResult, error) {
	ctx, cancel := context.WithTimeout(ctx, longPoll+attemptTimeout)
	defer cancel()
	stream, err := c.rpc.ImageJoinStreaming(ctx, pb.ImageJoinStreamingRequest_builder{ImageId: id, Timeout: float32(longPoll.Seconds()), LastEntryId: *cursor}.Build())
	for err == nil {
		var item *pb.ImageJoinStreamingResponse
		if item, err = stream.Recv(); ended(item.GetResult()) {
			return item.GetResult(), nil
		}
		*cursor = cmp.Or(item.GetEntryId(), *cursor)
	}
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	return nil, err
}
