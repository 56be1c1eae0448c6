package resolve

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/nebula/nebula/internal/expansion"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/providers"
)

// environment is a container's variables as they stand at one point of its env.
type environment map[string]string

// expand gives up on references once the result is too long to be accepted, since each entry can
// multiply the length of the one before.
func (e environment) expand(text string) string {
	size := 0
	return expansion.Expand(text, func(name string) (string, bool) {
		if size > MaxVariableBytes {
			return "", true
		}
		value, ok := e[name]
		size += len(value)
		return value, ok
	})
}

func (e environment) sorted() []providers.EnvVar {
	var list []providers.EnvVar
	for _, name := range slices.Sorted(maps.Keys(e)) {
		list = append(list, providers.EnvVar{Name: name, Value: e[name]})
	}
	return list
}

// env returns the container's variables by name, less those that its portable form leaves to the instance.
func (c *call) env(ctx context.Context, path *field.Path, container *corev1.Container) ([]providers.EnvVar, error) {
	c.partSize = 0
	env := environment{}
	for i, from := range container.EnvFrom {
		if podspec.IsGangSecret(from) {
			continue // it is made only for a real node's kubelet
		}
		if err := c.envFrom(ctx, env, path.Child("envFrom").Index(i), from); err != nil {
			return nil, err
		}
	}
	for _, v := range c.gang {
		env[v.Name] = v.Value
	}

	plan := podspec.PlanEnv(c.pod, container)
	for i, v := range container.Env {
		path, step := path.Child("env").Index(i), plan.Steps[i]
		for _, alias := range step.Aliases {
			if err := c.define(env, path, alias.Name, env.expand(expansion.Reference(alias.Of))); err != nil {
				return nil, err
			}
		}
		if step.Deferred {
			delete(env, v.Name)
			continue
		}
		value, ok, err := c.value(ctx, env, path.Child("valueFrom"), container, v)
		if ok {
			err = c.define(env, path, v.Name, value)
		}
		if err != nil {
			return nil, err
		}
	}
	return env.sorted(), checkSubPaths(path, container, env, plan.Deferred)
}

func (c *call) envFrom(ctx context.Context, env environment, path *field.Path, from corev1.EnvFromSource) error {
	var ref reference
	switch {
	case from.SecretRef != nil:
		ref = secretRef(path.Child("secretRef"), from.SecretRef.Name, from.SecretRef.Optional)
	case from.ConfigMapRef != nil:
		ref = configMapRef(path.Child("configMapRef"), from.ConfigMapRef.Name, from.ConfigMapRef.Optional)
	default:
		return unusable(path, "variables can come only from a Secret or a ConfigMap")
	}
	found, err := c.read(ctx, ref)
	if err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(found.vars)) {
		if err := c.define(env, ref.path, from.Prefix+key, string(found.vars[key])); err != nil {
			return err
		}
	}
	return nil
}

// value evaluates one entry of env. It reports false for an optional reference to nothing, which defines nothing.
func (c *call) value(ctx context.Context, env environment, path *field.Path, container *corev1.Container, v corev1.EnvVar) (string, bool, error) {
	switch from := v.ValueFrom; {
	case from == nil:
		return env.expand(v.Value), true, nil
	case from.SecretKeyRef != nil:
		ref := from.SecretKeyRef
		return c.keyValue(ctx, secretRef(path.Child("secretKeyRef"), ref.Name, ref.Optional), ref.Key)
	case from.ConfigMapKeyRef != nil:
		ref := from.ConfigMapKeyRef
		return c.keyValue(ctx, configMapRef(path.Child("configMapKeyRef"), ref.Name, ref.Optional), ref.Key)
	default:
		value, err := downward(path, c.pod, container, from.FieldRef, from.ResourceFieldRef)
		return value, err == nil, err
	}
}

func (c *call) keyValue(ctx context.Context, ref reference, key string) (string, bool, error) {
	found, err := c.read(ctx, ref)
	if err != nil {
		return "", false, err
	}
	value, ok := found.vars[key]
	if !ok {
		return "", false, ref.missing(key)
	}
	return string(value), true, nil
}

func (c *call) define(env environment, path *field.Path, name, value string) error {
	if len(name)+len("=")+len(value) >= MaxVariableBytes {
		return unusable(path, fmt.Sprintf("variable %s is over Linux's limit of %d KiB; mount it as a file", name, MaxVariableBytes>>10))
	}
	if strings.ContainsRune(value, 0) {
		return unusable(path, fmt.Sprintf("variable %s holds a NUL byte, which no process can be given; mount it as a file", name))
	}
	env[name] = value
	return c.count(path, len(name)+len(value))
}

// checkSubPaths finds the mounts on which a kubelet would fail for want of a variable.
func checkSubPaths(path *field.Path, container *corev1.Container, env environment, deferred []corev1.EnvVar) error {
	for i, mount := range container.VolumeMounts {
		for name := range expansion.References(mount.SubPathExpr) {
			_, defined := env[name]
			if !defined && !slices.ContainsFunc(deferred, func(v corev1.EnvVar) bool { return v.Name == name }) {
				return unusable(path.Child("volumeMounts").Index(i).Child("subPathExpr"), "the container has no variable "+name)
			}
		}
	}
	return nil
}
