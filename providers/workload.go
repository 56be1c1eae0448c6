package providers

import (
	"context"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Workloads runs a Pod on a held instance. Every method returns ErrNotFound when the instance is missing.
// Start, Stop and UpdateFiles return ErrThrottled, with RetryAfter, rather than wait long for an instance to answer.
type Workloads interface {
	// Start runs the Pod and need not wait for it. However often it is called, and from whichever
	// process, the Pod runs at most once; after Stop it runs nothing.
	Start(ctx context.Context, ref Ref, pod *corev1.Pod, in Inputs) error

	// Status returns what the Pod is doing. It is called for every Pod after a restart and after each
	// WorkloadChanged, so it answers from what Run has gathered. It returns an error rather than guess.
	Status(ctx context.Context, ref Ref) (Status, error)

	// Stop sends SIGTERM, then SIGKILL when grace has passed, and does not wait. Repeating it never
	// extends the grace. The final status stays readable until Terminate, and so do the logs.
	Stop(ctx context.Context, ref Ref, grace time.Duration) error

	// Logs streams one container's log, honouring every option.
	Logs(ctx context.Context, ref Ref, opts corev1.PodLogOptions) (io.ReadCloser, error)

	// Exec runs a command until it ends. A non-zero exit is a k8s.io/client-go/util/exec.ExitError.
	Exec(ctx context.Context, ref Ref, container string, command []string, streams Streams) error

	// Dial connects to a TCP port of the Pod. The connection has CloseWrite if it can be half-closed.
	Dial(ctx context.Context, ref Ref, port int32) (io.ReadWriteCloser, error)
}

// FileUpdater is a provider that can change a running Pod's mounted files.
type FileUpdater interface {
	// UpdateFiles replaces the content of the volumes in Inputs.Files.
	UpdateFiles(ctx context.Context, ref Ref, pod *corev1.Pod, files map[string][]File) error
}

// Addresser is a provider whose instances can reach each other. It declares FeatureGang.
type Addresser interface {
	// Address returns the IP address that the Pod will have once it is started, and runs none of it. It is
	// called before Start, with the Inputs that Start gets less the gang's own, and may be repeated. Until the
	// address is known it returns ErrThrottled, with RetryAfter.
	Address(ctx context.Context, ref Ref, pod *corev1.Pod, in Inputs) (string, error)
}

// Attacher is a provider that can join a container's own standard streams.
type Attacher interface {
	Attach(ctx context.Context, ref Ref, container string, streams Streams) error
}

// Meter is a provider that measures what a Pod uses.
type Meter interface {
	// ResourceMetrics returns what a kubelet serves at /metrics/resource.
	ResourceMetrics(ctx context.Context, ref Ref) (io.ReadCloser, error)
}

// Connector is a provider that can publish one port of a Pod as authenticated HTTPS. It declares FeatureConnect.
type Connector interface {
	// Connect returns a URL and a bearer token that last as long as the instance. Until it is
	// called, no port of the Pod can be reached from outside.
	Connect(ctx context.Context, ref Ref, port int32) (url, token string, err error)
}

// Inputs are the values that a Pod draws from its home cluster. They hold secrets, so they travel
// only with Start and are never logged.
//
// They complete a portable Pod, which has the user's namespace, name, UID and spec, less all that
// only means something at home: scheduling fields, the service account, imagePullSecrets,
// activeDeadlineSeconds, readiness gates and envFrom. Its env keeps only the variables that depend
// on the instance (status.podIP and the like, and values that refer to them), to be evaluated after
// Env. Its command and args are unexpanded. Its Secret, ConfigMap, downward API and projected
// volumes keep their sources, as a guide to paths and modes, but their content is in Files.
type Inputs struct {
	// Env is each container's variables, by container name. The values are final.
	Env map[string][]EnvVar
	// Files is each volume's content, by volume name. An empty volume has an entry too.
	Files map[string][]File
	// RegistryAuth is the Pod's imagePullSecrets merged into one .dockerconfigjson, or nil.
	RegistryAuth []byte
	// Peers are the addresses of the Pod's gang, which must be able to reach it, from other regions too.
	Peers []string
	// Restarts is the restart count that each container begins with, when the Pod has outlived an earlier instance.
	Restarts map[string]int32
}

// EnvVar is one environment variable.
type EnvVar struct{ Name, Value string }

// File is one file of a volume.
type File struct {
	// Path is relative to the volume's root and may have directories.
	Path string
	Mode int32
	Data []byte
}

// Status is what a Pod is doing on its instance, in a kubelet's terms.
type Status struct {
	// Started is false until Start has taken full effect.
	Started bool
	// Phase is Pending until every container has been started once.
	Phase corev1.PodPhase
	// Reason and Message explain a failure of the whole Pod, such as an eviction.
	Reason, Message string
	// Interrupted means that Stop, or the cloud, ended the Pod before it finished by itself.
	// Such a Pod has not succeeded, whatever its containers' exit codes.
	Interrupted bool

	InitContainers, Containers []corev1.ContainerStatus
	// Notice is set once the cloud has said that it is about to take the instance back.
	Notice *Notice
}

// Notice is a cloud's warning, such as a Spot interruption. The Pod is marked as disrupted and stopped.
type Notice struct {
	// Reason becomes the Pod's, and is one word such as SpotInterruption.
	Reason, Message string
	// Deadline is when the instance ends, which cuts a longer grace period short.
	Deadline time.Time
}

// Finished reports whether nothing of the Pod runs or will run again.
func (s Status) Finished() bool {
	return s.Phase == corev1.PodSucceeded || s.Phase == corev1.PodFailed
}

// Streams are the standard streams of a command. Those that the caller did not ask for are nil.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	TTY            bool
	// Resize delivers the terminal's size each time it changes.
	Resize <-chan TerminalSize
}

// TerminalSize is a terminal's size in characters.
type TerminalSize struct{ Width, Height uint16 }
