package modal

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	sdk "github.com/modal-labs/modal-client/go"
	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"github.com/pelletier/go-toml/v2"
	"google.golang.org/grpc"
)

const (
	// callTimeout bounds one call with all its retries, and attemptTimeout each of them.
	callTimeout    = 30 * time.Second
	attemptTimeout = 20 * time.Second
	// longPoll is the longest that Modal holds a call open.
	longPoll = 55 * time.Second
	// maxThrottleWait is how long a call may obey Modal's requests to wait. The SDK's default is for ever.
	maxThrottleWait = 3 * time.Second
)

// client is a connection to one environment of a workspace.
type client struct {
	*sdk.Client
	// rpc shares the SDK's connection, and so its authentication and retries. It is for what the
	// SDK's methods hide: a queued sandbox's ID, tags in a listing, and why a sandbox ended.
	rpc     pb.ModalClientClient
	capture sync.Once

	workspace, environment, builderVersion string
}

func dial(ctx context.Context, account profile, log logr.Logger) (*client, error) {
	c := &client{}
	params := &sdk.ClientParams{
		Logger:                slog.New(logr.ToSlogHandler(log.V(1))),
		MaxThrottleWait:       new(maxThrottleWait),
		GRPCUnaryInterceptors: []grpc.UnaryClientInterceptor{c.intercept},
	}
	// Config is the only way to give an address and to keep ~/.modal.toml out. Its type is not
	// exported, but its format is that file's.
	account.Active = true
	file, err := toml.Marshal(map[string]profile{"nebula": account})
	if err == nil {
		err = errors.Join(decodeNew(file, &params.Config), clearEnvironment())
	}
	if err == nil {
		c.Client, err = sdk.NewClientWithOptions(params)
	}
	if err != nil {
		return nil, fmt.Errorf("configuring Modal's SDK: %w", err)
	}
	if err := c.identify(ctx, account.Environment); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func decodeNew[T any](file []byte, into **T) error {
	*into = new(T)
	return toml.Unmarshal(file, *into)
}

// clearEnvironment removes the variables that the SDK would prefer to any argument. One of them
// could send a Secret's token to another server.
func clearEnvironment() error {
	var errs []error
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "MODAL_") {
			errs = append(errs, os.Unsetenv(name))
		}
	}
	return errors.Join(errs...)
}

func (c *client) identify(ctx context.Context, environment string) error {
	// The SDK's first call reveals its connection to intercept. It is the first to try the token, too.
	if _, err := c.Apps.FromName(ctx, appPrefix, nil); err != nil && !isNotFound(err) {
		return err
	}
	// With no name, Modal answers with the workspace's default environment.
	found, err := c.rpc.EnvironmentGetOrCreate(ctx, pb.EnvironmentGetOrCreateRequest_builder{DeploymentName: environment}.Build())
	if isNotFound(err) {
		return fmt.Errorf("%w %q: %s", errNoEnvironment, environment, messageOf(err))
	} else if err != nil {
		return err
	}
	token, err := c.rpc.TokenInfoGet(ctx, &pb.TokenInfoGetRequest{})
	if err != nil {
		return err
	}
	c.workspace, c.environment = token.GetWorkspaceId(), found.GetMetadata().GetName()
	c.builderVersion = found.GetMetadata().GetSettings().GetImageBuilderVersion()
	if c.workspace == "" || c.environment == "" {
		return errors.New("the reply names no workspace or no environment")
	}
	return nil
}

// intercept runs for each attempt, inside the SDK's retries.
func (c *client) intercept(
	ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption,
) error {
	c.capture.Do(func() { c.rpc = pb.NewModalClientClient(conn) })
	timeout := attemptTimeout
	if wait, ok := req.(*pb.SandboxWaitRequest); ok {
		timeout += time.Duration(wait.GetTimeout()) * time.Second
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := invoke(ctx, method, req, reply, conn, opts...)
	if err != nil && (method == pb.ModalClient_SandboxCreate_FullMethodName || method == pb.ModalClient_SandboxCreateV2_FullMethodName) {
		return createError{err}
	}
	return err
}

// createError hides a create's status from the SDK, which would retry it. A refusal of the second
// try would then pass for proof that the first made nothing.
type createError struct{ cause error }

func (e createError) Error() string { return e.cause.Error() }

var v1ID = regexp.MustCompile(`^sb-[0-9A-Za-z]{22}$`)

// onV1 tells the backend of GPU sandboxes by the shape of its IDs, as the SDK does. Each call about
// a sandbox exists once for each backend.
func onV1(id string) bool { return v1ID.MatchString(id) }

func byBackend[Call any](id string, v1, v2 Call) Call {
	if onV1(id) {
		return v1
	}
	return v2
}
