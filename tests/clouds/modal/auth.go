package modal

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
)

// Token is a token pair, and the workspace that it opens.
type Token struct{ Workspace, ID, Secret string }

// The tokens that every Server accepts. RotatedToken opens DefaultToken's workspace, and OtherToken another.
var (
	DefaultToken = Token{Workspace: "lab", ID: "ak-standin-lab", Secret: "as-standin-lab"}
	RotatedToken = Token{Workspace: "lab", ID: "ak-standin-rotated", Secret: "as-standin-rotated"}
	OtherToken   = Token{Workspace: "other", ID: "ak-standin-other", Secret: "as-standin-other"}
)

// Profile returns the token as a table of ~/.modal.toml, named after its workspace.
func (t Token) Profile() string {
	return fmt.Sprintf("[%s]\ntoken_id = %q\ntoken_secret = %q\n", t.Workspace, t.ID, t.Secret)
}

// AddToken makes a token valid, and creates its workspace if that is new.
func (s *Server) AddToken(t Token) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.workspaces[t.Workspace] == nil {
		s.workspaces[t.Workspace] = &workspace{
			name:    t.Workspace,
			tokens:  map[string]string{},
			apps:    map[string]*app{},
			secrets: map[string]map[string]string{},
			images:  map[string]*image{},
			volumes: map[string]*volume{},
			created: map[string]*sandbox{},
		}
	}
	s.workspaces[t.Workspace].tokens[t.ID] = t.Secret
}

// caller is who made a call: a workspace on the control plane, a task on the router.
type caller struct {
	workspace *workspace
	task      string
}

type callerKey struct{}

func callerOf(ctx context.Context) caller {
	c, _ := ctx.Value(callerKey{}).(caller)
	return c
}

func header(ctx context.Context, name string) string {
	if values := metadata.ValueFromIncomingContext(ctx, name); len(values) > 0 {
		return values[0]
	}
	return ""
}

// authenticate is called with the lock held.
func (s *Server) authenticate(ctx context.Context, method string) (caller, error) {
	if strings.Contains(method, "TaskCommandRouter/") {
		var claims jwt.RegisteredClaims
		_, err := jwt.ParseWithClaims(strings.TrimPrefix(header(ctx, "authorization"), "Bearer "), &claims,
			func(*jwt.Token) (any, error) { return s.key, nil })
		if err != nil {
			return caller{}, status.Errorf(codes.Unauthenticated, "Invalid JWT: %v", err)
		}
		return caller{task: claims.Subject}, nil
	}
	id := header(ctx, "x-modal-token-id")
	if id == "" {
		return caller{}, status.Error(codes.Unauthenticated, "Token missing")
	}
	revoked := slices.Contains(s.faults.Revoked, id)
	if revoked {
		s.hits.Revoked++
	}
	for _, w := range s.workspaces {
		if secret, ok := w.tokens[id]; ok && !revoked {
			if secret != header(ctx, "x-modal-token-secret") {
				return caller{}, status.Error(codes.Unauthenticated, "Token secret is invalid")
			}
			s.tokenCalls[id]++
			return caller{workspace: w}, nil
		}
	}
	return caller{}, status.Error(codes.Unauthenticated, "Token not found")
}

func (s *Server) sign(subject string) (string, error) {
	return jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.RegisteredClaims{
		Subject:   subject,
		ExpiresAt: jwt.NewNumericDate(time.Now().Add(20 * time.Minute)),
	}).SignedString(s.key)
}

func (c *controlPlane) AuthTokenGet(ctx context.Context, _ *pb.AuthTokenGetRequest) (*pb.AuthTokenGetResponse, error) {
	token, err := c.sign(callerOf(ctx).workspace.name)
	return pb.AuthTokenGetResponse_builder{Token: token}.Build(), err
}

func (c *controlPlane) TokenInfoGet(ctx context.Context, _ *pb.TokenInfoGetRequest) (*pb.TokenInfoGetResponse, error) {
	name := callerOf(ctx).workspace.name
	return pb.TokenInfoGetResponse_builder{
		TokenId: header(ctx, "x-modal-token-id"), WorkspaceId: "ac-" + name, WorkspaceName: name,
	}.Build(), nil
}

func (c *controlPlane) WorkspaceNameLookup(ctx context.Context, _ *emptypb.Empty) (*pb.WorkspaceNameLookupResponse, error) {
	return pb.WorkspaceNameLookupResponse_builder{Username: callerOf(ctx).workspace.name}.Build(), nil
}
