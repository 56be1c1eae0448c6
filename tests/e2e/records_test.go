//go:build e2e

package e2e

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula/nebula/tests/cluster"
)

// The records here come from a watch, so they hold what a poll would miss and what has been deleted.

// phaseRecord has every phase that each Pod has shown.
type phaseRecord struct {
	mu   sync.Mutex
	seen map[types.UID][]corev1.PodPhase
}

func (r *phaseRecord) see(pod *corev1.Pod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.seen == nil {
		r.seen = map[types.UID][]corev1.PodPhase{}
	}
	r.seen[pod.UID] = slices.Compact(append(r.seen[pod.UID], pod.Status.Phase))
}

func (r *phaseRecord) of(pod *corev1.Pod) []corev1.PodPhase {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.seen[pod.UID])
}

var rbacDenial = regexp.MustCompile(`cannot \w+ (resource|path)`)

// managerRecord has the log and the last status of every replica of the manager or the gateway that has run.
type managerRecord struct {
	mu       sync.Mutex
	replicas []*replica
}

type replica struct {
	name   string
	status corev1.ContainerStatus
	log    []string
}

func (r *managerRecord) see(ctx context.Context, pod *corev1.Pod) {
	ours := strings.HasPrefix(pod.Name, cluster.Manager) || strings.HasPrefix(pod.Name, cluster.Gateway)
	if !ours || len(pod.Status.ContainerStatuses) == 0 || pod.Status.ContainerStatuses[0].ContainerID == "" {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.replicas, func(known *replica) bool { return known.name == pod.Name })
	if i < 0 {
		i, r.replicas = len(r.replicas), append(r.replicas, &replica{name: pod.Name})
		go r.follow(ctx, r.replicas[i])
	}
	r.replicas[i].status = pod.Status.ContainerStatuses[0]
}

// follow leaves the log empty if it cannot be read, which check reports.
func (r *managerRecord) follow(ctx context.Context, replica *replica) {
	log, err := home.Clientset.CoreV1().Pods(cluster.Namespace).GetLogs(replica.name, &corev1.PodLogOptions{Follow: true}).Stream(ctx)
	if err != nil {
		return
	}
	defer log.Close()
	lines := bufio.NewScanner(log)
	lines.Buffer(nil, 1<<24)
	for lines.Scan() {
		r.mu.Lock()
		replica.log = append(replica.log, lines.Text())
		r.mu.Unlock()
	}
}

// lines returns the lines of every replica that match.
func (r *managerRecord) lines(pattern *regexp.Regexp) (lines []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, replica := range r.replicas {
		for _, line := range replica.log {
			if pattern.MatchString(line) {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

// check reports any replica that crashed, or that RBAC denied something.
func (r *managerRecord) check() error {
	var errs []error
	if denials := r.lines(rbacDenial); len(denials) > 0 {
		errs = append(errs, fmt.Errorf("RBAC denied the manager %d times, first: %s", len(denials), denials[0]))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, replica := range r.replicas {
		if status := replica.status; status.RestartCount > 0 {
			errs = append(errs, fmt.Errorf("%s restarted: %v", replica.name, &status.LastTerminationState))
		} else if end := status.State.Terminated; end != nil && end.ExitCode != 0 {
			errs = append(errs, fmt.Errorf("%s did not stop cleanly: %v", replica.name, end))
		}
		if len(replica.log) == 0 {
			errs = append(errs, fmt.Errorf("the log of %s could not be read", replica.name))
		}
	}
	return errors.Join(errs...)
}

func (r *managerRecord) tails(lines int) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var out strings.Builder
	for _, replica := range r.replicas {
		fmt.Fprintf(&out, "== %s\n%s\n", replica.name, strings.Join(replica.log[max(len(replica.log)-lines, 0):], "\n"))
	}
	return out.String()
}
