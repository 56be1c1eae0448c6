// Package wire is the protocol between the manager and an agent, which docs/agent.md describes.
//
// An agent is never upgraded, so these types only grow: no field is renamed, removed or given a new meaning.
package wire

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Version rises whenever a request gains an operation, or a field that an older agent must not ignore.
const Version = 2

// Op names what a request asks for.
type Op string

// The operations.
const (
	// OpWatch is the handshake. It is answered with the status at once, and again after each change.
	OpWatch       Op = "watch"
	OpStart       Op = "start"
	OpStop        Op = "stop"
	OpUpdateFiles Op = "updateFiles"
	OpLogs        Op = "logs"
	OpExec        Op = "exec"
	OpAttach      Op = "attach"
	OpDial        Op = "dial"
	// OpMetrics is answered like OpLogs, with what a kubelet serves at /metrics/resource.
	OpMetrics Op = "metrics"
	// OpAccept is answered when the Pod calls one of the ServiceAliases, and then goes on like OpDial. It came with version 2.
	OpAccept Op = "accept"
	// OpCancel ends another request, whose own stream may be clogged with input that nothing reads.
	OpCancel Op = "cancel"
)

// Request opens every stream. Only the fields that belong to Op are set.
type Request struct {
	// Version is the oldest version that understands this request.
	Version int `json:"version"`
	Op      Op  `json:"op"`

	Workload Workload             `json:"workload,omitzero"`
	Grace    time.Duration        `json:"grace,omitzero"`
	Files    map[string][]File    `json:"files,omitzero"`
	Logs     corev1.PodLogOptions `json:"logs,omitzero"`
	Process  Process              `json:"process,omitzero"`
	Port     int32                `json:"port,omitzero"`
	Stream   uint32               `json:"stream,omitzero"`
}

// Reply answers a request. Logs, Metrics and Dial get one when they are open, and another if they fail.
type Reply struct {
	// Version is the newest version that the agent speaks.
	Version int     `json:"version"`
	Error   *Error  `json:"error,omitzero"`
	Status  *Status `json:"status,omitzero"`
	// Revision orders the statuses of one session, which arrive on several streams.
	Revision uint64 `json:"revision,omitzero"`
	ExitCode int    `json:"exitCode,omitzero"`
	// Called is the address of the call that answers OpAccept.
	Called netip.AddrPort `json:"called,omitzero"`
}

// Workload is a portable Pod and all that it needs to run. It holds secrets.
type Workload struct {
	Pod *corev1.Pod `json:"pod"`
	// Env, Images and Restarts are by container name, and Files by volume name.
	Env          map[string][]EnvVar `json:"env,omitzero"`
	Files        map[string][]File   `json:"files,omitzero"`
	Restarts     map[string]int32    `json:"restarts,omitzero"`
	Images       map[string]Image    `json:"images,omitzero"`
	RegistryAuth []byte              `json:"registryAuth,omitzero"`
	// Mounted names the volumes that the cloud has already mounted.
	Mounted []string `json:"mounted,omitzero"`
	// Capacity stands in for the limits that a container leaves open.
	Capacity corev1.ResourceList `json:"capacity,omitzero"`
	// GPUs is how many the Pod was promised. They go to its first container if none has a GPU limit.
	GPUs int64 `json:"gpus,omitzero"`
}

// Image is what an image says about running it.
type Image struct {
	Entrypoint []string `json:"entrypoint,omitzero"`
	Cmd        []string `json:"cmd,omitzero"`
	// WorkingDir defaults to the directory in which the agent was started.
	WorkingDir string `json:"workingDir,omitzero"`
	// ID is reported as the container's imageID.
	ID string `json:"id,omitzero"`
}

// EnvVar is one environment variable. Its value is bytes because JSON would mend one that is not UTF-8.
type EnvVar struct {
	Name  string `json:"name"`
	Value []byte `json:"value"`
}

// File is one file of a volume.
type File struct {
	Path string `json:"path"`
	Mode int32  `json:"mode"`
	Data []byte `json:"data"`
}

// Status is what the Pod is doing. Its fields mean what those of providers.Status do.
type Status struct {
	Started        bool                     `json:"started,omitzero"`
	Phase          corev1.PodPhase          `json:"phase"`
	Reason         string                   `json:"reason,omitzero"`
	Message        string                   `json:"message,omitzero"`
	Interrupted    bool                     `json:"interrupted,omitzero"`
	InitContainers []corev1.ContainerStatus `json:"initContainers,omitzero"`
	Containers     []corev1.ContainerStatus `json:"containers,omitzero"`
	Notice         *Notice                  `json:"notice,omitzero"`
}

// Notice is the cloud's warning that it is about to take the instance back.
type Notice struct {
	Reason   string    `json:"reason"`
	Message  string    `json:"message,omitzero"`
	Deadline time.Time `json:"deadline,omitzero"`
}

// Finished reports whether nothing of the Pod runs or will run again.
func (s Status) Finished() bool {
	return s.Phase == corev1.PodSucceeded || s.Phase == corev1.PodFailed
}

// DeepCopy returns a status that shares nothing with s.
func (s Status) DeepCopy() Status {
	pod := (&corev1.PodStatus{InitContainerStatuses: s.InitContainers, ContainerStatuses: s.Containers}).DeepCopy()
	s.InitContainers, s.Containers = pod.InitContainerStatuses, pod.ContainerStatuses
	if s.Notice != nil {
		s.Notice = new(*s.Notice)
	}
	return s
}

// Process says what to run or attach to, and which streams the caller wants.
type Process struct {
	Container string   `json:"container,omitzero"`
	Command   []string `json:"command,omitzero"`
	Stdin     bool     `json:"stdin,omitzero"`
	Stdout    bool     `json:"stdout,omitzero"`
	Stderr    bool     `json:"stderr,omitzero"`
	TTY       bool     `json:"tty,omitzero"`
}

// Size is a terminal's size in characters.
type Size struct {
	Width  uint16 `json:"width"`
	Height uint16 `json:"height"`
}

// Streams are the agent's ends of a Process's streams. Those that the caller does not want are nil.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	TTY            bool
	Resize         <-chan Size
}

// Code says what kind of error an agent met.
type Code string

// The codes. Most errors have none.
const (
	// CodeInvalid means that the agent will never run this Pod as it is written.
	CodeInvalid Code = "Invalid"
	// CodeUnsupported means that the agent is too old for the request, or that its runtime lacks the ability.
	CodeUnsupported Code = "Unsupported"
)

// Error is an agent's refusal or failure. Its message never holds a secret.
type Error struct {
	Code    Code   `json:"code,omitzero"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an error with a code.
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// ErrorOf returns err as it travels, or nil.
func ErrorOf(err error) *Error {
	if err == nil {
		return nil
	}
	out := &Error{Message: err.Error()}
	if coded, ok := errors.AsType[*Error](err); ok {
		out.Code = coded.Code
	}
	return out
}
