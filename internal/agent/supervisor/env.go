package supervisor

import (
	"cmp"
	"fmt"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nebula/nebula/internal/agent/podnet"
	"github.com/nebula/nebula/internal/agent/wire"
	"github.com/nebula/nebula/internal/expansion"
)

// evaluateEnv takes the variables that were settled at home, then evaluates those that depend on the instance.
func (c *container) evaluateEnv(w wire.Workload) error {
	c.vars = map[string]string{}
	for _, v := range w.Env[c.Name] {
		c.vars[v.Name] = string(v.Value)
	}
	for _, v := range c.Env {
		value, ok := expansion.Expand(v.Value, c.lookup), true
		if v.ValueFrom != nil {
			value, ok = instanceValue(w, v.ValueFrom)
		}
		if !ok {
			return fmt.Errorf("variable %s has a source that the instance cannot read", v.Name)
		}
		c.vars[v.Name] = value
	}
	for name, value := range c.vars {
		if strings.ContainsRune(value, 0) {
			return fmt.Errorf("variable %s holds a NUL byte; mount binary data as a file", name)
		}
	}
	return nil
}

func instanceValue(w wire.Workload, from *corev1.EnvVarSource) (string, bool) {
	if from.FieldRef != nil {
		switch from.FieldRef.FieldPath {
		case "status.podIP", "status.podIPs", "status.hostIP", "status.hostIPs":
			return podnet.Address().String(), true
		}
	}
	if from.ResourceFieldRef == nil {
		return "", false
	}
	ref := from.ResourceFieldRef
	name := corev1.ResourceName(strings.TrimPrefix(ref.Resource, "limits."))
	limit, ok := openLimit(w, name)
	amount, unit := limit.Value(), cmp.Or(ref.Divisor.Value(), 1)
	if name == corev1.ResourceCPU {
		amount, unit = limit.MilliValue(), cmp.Or(ref.Divisor.MilliValue(), 1000)
	}
	return strconv.FormatInt((amount+unit-1)/unit, 10), ok
}

// openLimit returns what bounds a container that sets no limit: the Pod's limit, or else the instance's size.
func openLimit(w wire.Workload, name corev1.ResourceName) (*resource.Quantity, bool) {
	if whole := w.Pod.Spec.Resources; whole != nil && !whole.Limits.Name(name, resource.DecimalSI).IsZero() {
		return whole.Limits.Name(name, resource.DecimalSI), true
	}
	if capacity, ok := w.Capacity[name]; ok {
		return &capacity, true
	}
	var size int64
	switch name {
	case corev1.ResourceCPU:
		size = int64(runtime.NumCPU())
	case corev1.ResourceMemory:
		if info := new(unix.Sysinfo_t); unix.Sysinfo(info) == nil {
			size = int64(info.Totalram) * int64(info.Unit)
		}
	case corev1.ResourceEphemeralStorage:
		if disk := new(unix.Statfs_t); unix.Statfs("/", disk) == nil {
			size = int64(disk.Blocks) * disk.Bsize
		}
	}
	return resource.NewQuantity(size, resource.DecimalSI), size > 0
}
