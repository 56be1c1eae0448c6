package modal

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/netip"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	maxTimeout = 24 * time.Hour
	// maxArgBytes is the most that the arguments of a command may add up to.
	maxArgBytes = 1 << 16
)

// maxGPUs is how many GPUs of each type a sandbox can have.
var maxGPUs = map[string]uint32{
	"T4": 8, "L4": 8, "A10": 4, "A10G": 4, "L40S": 8, "A100": 8, "A100-40GB": 8, "A100-80GB": 8,
	"RTX-PRO-6000": 8, "H100": 8, "H100!": 8, "H200": 8, "B200": 8, "B200+": 8, "B300": 8,
}

// createRequest is what the two backends' requests share.
type createRequest interface {
	GetAppId() string
	GetDefinition() *pb.Sandbox
	GetTags() []*pb.SandboxTag
}

func (c *controlPlane) SandboxCreate(ctx context.Context, req *pb.SandboxCreateRequest) (*pb.SandboxCreateResponse, error) {
	sb, err := c.create(ctx, v1, req, nil)
	if err != nil {
		return nil, err
	}
	return pb.SandboxCreateResponse_builder{SandboxId: sb.ID, Metadata: sb.metadata()}.Build(), nil
}

// SandboxCreateV2 answers once the sandbox runs, or at once and without a task if it has to queue.
func (c *controlPlane) SandboxCreateV2(ctx context.Context, req *pb.SandboxCreateV2Request) (*pb.SandboxCreateV2Response, error) {
	if req.GetDefinition().GetResources().GetGpuConfig().GetGpuType() != "" {
		return nil, status.Error(codes.InvalidArgument, "GPUs are not supported by V2 sandboxes")
	}
	sources := append(req.GetSecretSources(), pb.SecretSource_builder{Env: req.GetEphemeralSecrets()}.Build())
	sb, err := c.create(ctx, v2, req, sources)
	if err != nil {
		return nil, err
	}
	reply := pb.SandboxCreateV2Response_builder{SandboxId: sb.ID, Metadata: sb.metadata()}
	c.mu.Lock()
	queued := sb.queued(c.faults)
	c.mu.Unlock()
	if !queued && await(ctx, sb.scheduled, longPoll) && sb.started() {
		token, err := c.sign(sb.task)
		if err != nil {
			return nil, err
		}
		reply.TaskId = sb.task
		reply.CommandRouterAccess = pb.CommandRouterAccess_builder{Jwt: token, Url: c.routerURL()}.Build()
	}
	return reply.Build(), nil
}

func (s *Server) create(ctx context.Context, b backend, req createRequest, sources []*pb.SecretSource) (*sandbox, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w, key := callerOf(ctx).workspace, header(ctx, "x-idempotency-key")
	if sb := w.created[key]; sb != nil && key != "" {
		return sb, nil
	}
	if s.ctx.Err() != nil {
		return nil, errOutage
	}
	if err := s.admitCreate(w); err != nil {
		return nil, err
	}
	sb, err := w.resolve(req, sources)
	if err != nil {
		return nil, err
	}
	if sb.Name != "" && slices.ContainsFunc(s.sandboxes, func(other *sandbox) bool {
		return other.app == sb.app && other.Name == sb.Name && other.Status == ""
	}) {
		return nil, status.Errorf(codes.AlreadyExists, "Sandbox with name '%s' already exists in app '%s'", sb.Name, sb.App)
	}

	sb.backend, sb.ID, sb.task = b, newID("sb"), newID("ta")
	if b == v2 {
		sb.ID = "sb-" + rand.Text()
	}
	// Lists are paged by creation time, which therefore has to tell sandboxes apart.
	sb.Created = time.Now().Truncate(time.Microsecond)
	if n := len(s.sandboxes); n > 0 && !sb.Created.After(s.sandboxes[n-1].Created) {
		sb.Created = s.sandboxes[n-1].Created.Add(time.Microsecond)
	}
	s.sandboxes = append(s.sandboxes, sb)
	s.byID[sb.ID], s.byTask[sb.task], w.created[key] = sb, sb, sb
	s.launch(sb)
	return sb, nil
}

// resolve checks a request and looks up what it refers to.
func (w *workspace) resolve(req createRequest, sources []*pb.SecretSource) (*sandbox, error) {
	def := req.GetDefinition()
	if err := cmp.Or(validate(def), checkTags(req.GetTags())); err != nil {
		return nil, err
	}
	a, img := w.apps[req.GetAppId()], w.images[def.GetImageId()]
	if a == nil {
		return nil, status.Errorf(codes.NotFound, "App '%s' not found", req.GetAppId())
	}
	if img == nil || img.result().GetStatus() != Success.proto() {
		return nil, status.Errorf(codes.NotFound, "Image '%s' not found", def.GetImageId())
	}
	env, err := w.env(def.GetSecretIds(), sources)
	if err != nil {
		return nil, err
	}
	args := def.GetEntrypointArgs()
	if len(args) == 0 {
		args = img.Cmd
	}
	resources := def.GetResources()
	sb := &sandbox{
		workspace: w, app: a, image: img, imageID: def.GetImageId(),
		workdir: cmp.Or(def.GetWorkdir(), img.Workdir, "/"), pty: def.GetPtyInfo(),
		Sandbox: Sandbox{
			Workspace: w.name, App: a.name, Name: def.GetName(), Tags: tagMap(req.GetTags()),
			Image: img.reference, Command: slices.Concat(img.Entrypoint, args), Env: env,
			GPU: resources.GetGpuConfig().GetGpuType(), GPUs: resources.GetGpuConfig().GetCount(),
			MilliCPU: resources.GetMilliCpu(), MilliCPULimit: resources.GetMilliCpuMax(),
			MemoryMiB: resources.GetMemoryMb(), MemoryLimitMiB: resources.GetMemoryMbMax(),
			Regions: def.GetSchedulerPlacement().GetRegions(),
			Timeout: time.Duration(cmp.Or(def.GetTimeoutSecs(), 300)) * time.Second,
			Egress:  egressOf(def.GetNetworkAccess()),
		},
	}
	for _, port := range def.GetOpenPorts().GetPorts() {
		sb.OpenPorts = append(sb.OpenPorts, port.GetPort())
	}
	for _, m := range def.GetVolumeMounts() {
		v := w.volumes[m.GetVolumeId()]
		if v == nil {
			return nil, status.Errorf(codes.NotFound, "Volume '%s' not found", m.GetVolumeId())
		}
		sb.Mounts = append(sb.Mounts, Mount{Volume: v.name, Path: m.GetMountPath(), SubPath: m.GetSubPath(), ReadOnly: m.GetReadOnly()})
		sb.binds = append(sb.binds, bind{
			source: filepath.Join(v.dir, path.Clean("/"+m.GetSubPath())), target: path.Clean(m.GetMountPath()), readOnly: m.GetReadOnly(),
		})
	}
	return sb, nil
}

func validate(def *pb.Sandbox) error {
	invalid := func(format string, args ...any) error { return status.Errorf(codes.InvalidArgument, format, args...) }
	if gpu := def.GetResources().GetGpuConfig(); gpu.GetGpuType() != "" {
		limit, sold := maxGPUs[gpu.GetGpuType()]
		if !sold {
			return invalid("%q is not a valid GPU type", gpu.GetGpuType())
		}
		if gpu.GetCount() < 1 || gpu.GetCount() > limit {
			return invalid("%s GPUs come in counts of 1 to %d, not %d", gpu.GetGpuType(), limit, gpu.GetCount())
		}
	}
	if time.Duration(def.GetTimeoutSecs())*time.Second > maxTimeout {
		return invalid("Sandbox timeout must be at most %.0f seconds", maxTimeout.Seconds())
	}
	for _, cidr := range def.GetNetworkAccess().GetAllowedCidrs() {
		if _, err := netip.ParsePrefix(cidr); err != nil {
			return invalid("Invalid CIDR: %s", cidr)
		}
	}
	for _, m := range def.GetVolumeMounts() {
		if !path.IsAbs(m.GetMountPath()) || path.Clean(m.GetMountPath()) == "/" {
			return invalid("Volume cannot be mounted at %q", m.GetMountPath())
		}
	}
	if def.GetName() != "" {
		if err := checkName("Sandbox", def.GetName()); err != nil {
			return err
		}
	}
	return checkArgs(def.GetEntrypointArgs())
}

func checkArgs(args []string) error {
	size := 0
	for _, arg := range args {
		size += len(arg)
	}
	if size > maxArgBytes {
		return status.Errorf(codes.InvalidArgument, "Total length of CMD arguments must be less than %d bytes", maxArgBytes)
	}
	return nil
}

// tagText is the rule of Modal's Python client.
var tagText = regexp.MustCompile(`^[A-Za-z0-9._-]{1,63}$`)

func checkTags(tags []*pb.SandboxTag) error {
	for _, tag := range tags {
		if !tagText.MatchString(tag.GetTagName()) || !tagText.MatchString(tag.GetTagValue()) {
			return status.Errorf(codes.InvalidArgument, "Invalid tag %q=%q: both must match %s", tag.GetTagName(), tag.GetTagValue(), tagText)
		}
	}
	return nil
}

func tagMap(tags []*pb.SandboxTag) map[string]string {
	m := map[string]string{}
	for _, tag := range tags {
		m[tag.GetTagName()] = tag.GetTagValue()
	}
	return m
}

func tagList(tags map[string]string) []*pb.SandboxTag {
	list := make([]*pb.SandboxTag, 0, len(tags))
	for name, value := range tags {
		list = append(list, pb.SandboxTag_builder{TagName: name, TagValue: value}.Build())
	}
	return list
}
