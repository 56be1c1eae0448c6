package uninstall

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// +kubebuilder:rbac:groups=batch,resources=jobs,verbs=get

// JobName names the Job that runs the hook.
const JobName = "nebula-uninstall"

// remover is the tool that is removing the release.
type remover int

const (
	nobody remover = iota
	helm
	argoCD
)

var errCalledOff = errors.New("giving up, because the release was rolled back or the Job " + JobName + " was deleted")

// whoRemoves guards against tools that apply a chart's hooks like any other manifest, at install.
func (h *Hook) whoRemoves(ctx context.Context) (remover, error) {
	status, err := h.helmStatus(ctx)
	if err != nil || status == "uninstalling" {
		return helm, err
	}
	creator, err := h.hookCreator(ctx)
	if creator == helm && status != "" {
		// Helm's record knows of a rollback. The Job speaks for Helm only when that is stored elsewhere.
		return nobody, nil
	}
	return creator, err
}

// stillRemoving returns an error once the removal is called off. The Job outlives an interrupted `helm uninstall`,
// and its Pod may outlive the Job.
func (h *Hook) stillRemoving(ctx context.Context, began remover) error {
	if now, err := h.whoRemoves(ctx); err != nil || now != began {
		return cmp.Or(err, errCalledOff)
	}
	return nil
}

// helmStatus is that of the latest revision, since a rollback leaves an earlier one uninstalling for good.
// It is empty if Helm has no Secret for the release in this namespace.
func (h *Hook) helmStatus(ctx context.Context) (string, error) {
	revisions := metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "SecretList"}}
	err := h.Client.List(ctx, &revisions, client.InNamespace(h.Namespace), client.MatchingLabels{"owner": "helm", "name": h.ReleaseName})
	status, latest := "", 0
	for _, revision := range revisions.Items {
		if version, err := strconv.Atoi(revision.Labels["version"]); err == nil && version > latest {
			status, latest = revision.Labels["status"], version
		}
	}
	return status, err
}

// hookCreator relies on Helm and Argo CD creating a Job that is only a pre-delete hook at no other time. An Application
// cannot be asked, as it may be in another cluster. The field manager says who did; tracking marks can be copied.
func (h *Hook) hookCreator(ctx context.Context) (remover, error) {
	job := metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"}}
	if err := h.Client.Get(ctx, client.ObjectKey{Namespace: h.Namespace, Name: JobName}, &job); err != nil || job.DeletionTimestamp != nil {
		return nobody, client.IgnoreNotFound(err)
	}
	by := func(tool string) bool {
		return slices.ContainsFunc(job.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return strings.HasPrefix(entry.Manager, tool) })
	}
	preDelete := job.Annotations["helm.sh/hook"] == "pre-delete"
	phase, overridden := job.Annotations["argocd.argoproj.io/hook"]
	switch {
	case by("argocd") && (phase == "PreDelete" || preDelete && !overridden):
		return argoCD, nil
	case by("helm") && preDelete:
		return helm, nil
	}
	return nobody, nil
}
