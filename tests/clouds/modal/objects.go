package modal

import (
	"cmp"
	"context"
	"maps"
	"regexp"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	createIfMissing = pb.ObjectCreationType_OBJECT_CREATION_TYPE_CREATE_IF_MISSING
	// maxSecretValue is Modal's documented limit on one value of a Secret.
	maxSecretValue = 32 << 10
)

var (
	objectName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,64}$`)
	envName    = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

type app struct{ id, name, environment string }

// environment resolves the name of an environment. Every workspace has "main", its default, and "dev".
func environment(name string) (string, error) {
	name = cmp.Or(name, "main")
	if name != "main" && name != "dev" {
		return "", status.Errorf(codes.NotFound, "Environment '%s' not found", name)
	}
	return name, nil
}

func checkName(kind, name string) error {
	if !objectName.MatchString(name) {
		return status.Errorf(codes.InvalidArgument, "Invalid %s name: '%s'", kind, name)
	}
	return nil
}

func checkEnv(env map[string]string) error {
	for name, value := range env {
		if !envName.MatchString(name) {
			return status.Errorf(codes.InvalidArgument, "Secret key name '%s' is invalid for environment variables", name)
		}
		if len(value) > maxSecretValue {
			return status.Errorf(codes.InvalidArgument, "Secret value for key %s is too long (max %d)", name, maxSecretValue)
		}
	}
	return nil
}

func (c *controlPlane) EnvironmentGetOrCreate(_ context.Context, req *pb.EnvironmentGetOrCreateRequest) (*pb.EnvironmentGetOrCreateResponse, error) {
	name, err := environment(req.GetDeploymentName())
	return pb.EnvironmentGetOrCreateResponse_builder{
		EnvironmentId: "en-" + name,
		Metadata: pb.EnvironmentMetadata_builder{
			Name:     name,
			Settings: pb.EnvironmentSettings_builder{ImageBuilderVersion: "2025.06"}.Build(),
		}.Build(),
	}.Build(), err
}

func (c *controlPlane) AppGetOrCreate(ctx context.Context, req *pb.AppGetOrCreateRequest) (*pb.AppGetOrCreateResponse, error) {
	env, err := environment(req.GetEnvironmentName())
	if err := cmp.Or(err, checkName("App", req.GetAppName())); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	w := callerOf(ctx).workspace
	for _, a := range w.apps {
		if a.name == req.GetAppName() && a.environment == env {
			return pb.AppGetOrCreateResponse_builder{AppId: a.id}.Build(), nil
		}
	}
	if req.GetObjectCreationType() != createIfMissing {
		return nil, status.Errorf(codes.NotFound, "App '%s' not found", req.GetAppName())
	}
	a := &app{id: newID("ap"), name: req.GetAppName(), environment: env}
	w.apps[a.id] = a
	return pb.AppGetOrCreateResponse_builder{AppId: a.id}.Build(), nil
}

// SecretGetOrCreate makes unnamed Secrets, the only kind that the SDK can create.
func (c *controlPlane) SecretGetOrCreate(ctx context.Context, req *pb.SecretGetOrCreateRequest) (*pb.SecretGetOrCreateResponse, error) {
	if name := req.GetDeploymentName(); name != "" {
		return nil, status.Errorf(codes.NotFound, "Secret '%s' not found", name)
	}
	_, err := environment(req.GetEnvironmentName())
	if err := cmp.Or(err, checkEnv(req.GetEnvDict())); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	id := newID("st")
	callerOf(ctx).workspace.secrets[id] = req.GetEnvDict()
	return pb.SecretGetOrCreateResponse_builder{SecretId: id}.Build(), nil
}

// env merges Secrets by ID and then sources, later ones winning. It is called with the lock held.
func (w *workspace) env(ids []string, sources []*pb.SecretSource) (map[string]string, error) {
	var all []*pb.SecretSource
	for _, id := range ids {
		all = append(all, pb.SecretSource_builder{SecretId: &id}.Build())
	}
	env := map[string]string{}
	for _, source := range append(all, sources...) {
		secret, found := w.secrets[source.GetSecretId()]
		if source.HasSecretId() && !found {
			return nil, status.Errorf(codes.NotFound, "Secret '%s' not found", source.GetSecretId())
		}
		maps.Copy(env, secret)
		maps.Copy(env, source.GetEnv().GetContents())
	}
	return env, checkEnv(env)
}
