// Package awsauth admits node roles through the ConfigMap kube-system/aws-auth, which belongs to everyone.
package awsauth

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
)

// annotationAdded lists the roles whose entries are Nebula's. It changes in the same write as they do.
const annotationAdded = v1alpha1.Group + "/added-roles"

// Key names the ConfigMap.
var Key = client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: "aws-auth"}

// Add lets a role's instances join, and reports whether that took a change. The client must not cache ConfigMaps.
func Add(ctx context.Context, c client.Client, roleARN string) (bool, error) {
	arn := withoutPath(roleARN)
	return edit(ctx, c, func(auth *corev1.ConfigMap) (bool, error) {
		roles, err := parse(auth.Data)
		if err != nil {
			return false, err
		}
		added, text := strings.Fields(auth.Annotations[annotationAdded]), auth.Data[keyRoles]
		theirs := slices.DeleteFunc(roles, func(e entry) bool { return !e.is(arn) })
		switch {
		case len(theirs) > 0 && !slices.ContainsFunc(theirs, func(e entry) bool { return !e.admitsNodes() }):
			return false, nil
		case len(theirs) > 0:
			return false, fmt.Errorf("it maps %s to something other than a node; give that entry the username %s and the groups %s, or use another role",
				arn, nodeUser, strings.Join(nodeGroups, " and "))
		}
		if text, err = appendEntry(text, arn); err != nil {
			return false, err
		}
		store(auth, text, append(added, arn))
		return true, nil
	})
}

// Remove takes out a role's entry if Add made it, and reports whether that took a change.
func Remove(ctx context.Context, c client.Client, roleARN string) (bool, error) {
	arn := withoutPath(roleARN)
	return edit(ctx, c, func(auth *corev1.ConfigMap) (bool, error) {
		added := strings.Fields(auth.Annotations[annotationAdded])
		if !slices.Contains(added, arn) {
			return false, nil
		}
		if _, err := parse(auth.Data); err != nil {
			return false, err
		}
		text, err := removeEntry(auth.Data[keyRoles], arn)
		if err != nil {
			return false, err
		}
		store(auth, text, slices.DeleteFunc(added, func(other string) bool { return other == arn }))
		return true, nil
	})
}

func store(auth *corev1.ConfigMap, roles string, added []string) {
	if auth.Data == nil {
		auth.Data = map[string]string{}
	}
	auth.Data[keyRoles] = roles
	if len(added) == 0 {
		delete(auth.Annotations, annotationAdded)
		return
	}
	slices.Sort(added)
	metav1.SetMetaDataAnnotation(&auth.ObjectMeta, annotationAdded, strings.Join(slices.Compact(added), " "))
}

// edit writes only over the version that it read, and starts again if another writer came between.
func edit(ctx context.Context, c client.Client, change func(*corev1.ConfigMap) (bool, error)) (changed bool, _ error) {
	patience := wait.Backoff{Steps: 12, Duration: 10 * time.Millisecond, Factor: 1.5, Jitter: 1}
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err := retry.OnError(patience, raced, func() (err error) {
		auth := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: Key.Namespace, Name: Key.Name}}
		if err := c.Get(ctx, Key, auth); client.IgnoreNotFound(err) != nil {
			return err
		}
		if changed, err = change(auth); err != nil || !changed {
			return err
		} else if auth.ResourceVersion == "" {
			return c.Create(ctx, auth)
		}
		return c.Update(ctx, auth)
	})
	if err != nil {
		return false, fmt.Errorf("ConfigMap %s was left as it is: %w", Key, err)
	}
	return changed, nil
}

// withoutPath gives an ARN as the authenticator sees it.
func withoutPath(arn string) string {
	prefix, rest, _ := strings.Cut(arn, "/")
	return prefix + "/" + rest[strings.LastIndex(rest, "/")+1:]
}
