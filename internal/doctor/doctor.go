// Package doctor says what is wrong with an install or a Pod, and how to mend it. It looks with its user's
// rights, so it still has much to say when the manager is down, and says what it was not allowed to see.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/finding"
)

const (
	askAdministrator = "have an administrator run kubectl nebula doctor"
	reinstall        = "run helm upgrade, which restores it"
)

// kinds are those of the chart's CRDs. NodePool is first, since without it Nebula counts as not installed.
var kinds = []string{"NodePool", "NodeClaim", "Queue", "Sandbox", "SandboxSet", "Disk", "InstanceGroup", "Review", "ClusterReview"}

// Doctor makes one examination.
type Doctor struct {
	Client client.Client
	// Namespace is the user's.
	Namespace string
	// Ask puts a question to the manager about one namespace, or with none about all.
	Ask func(ctx context.Context, namespace string, question v1alpha1.ReviewSpec) (*v1alpha1.ReviewStatus, error)
	Now time.Time

	// hooks are how the API server calls each webhook, and release is the namespace that they lead to.
	hooks   map[string]admissionv1.WebhookClientConfig
	release string
}

// Examine returns an error only if the API server itself does not answer.
func (d *Doctor) Examine(ctx context.Context) ([]v1alpha1.Finding, error) {
	install := finding.Check{Name: "install"}
	for _, kind := range kinds {
		_, err := d.Client.RESTMapper().RESTMapping(v1alpha1.GroupVersion.WithKind(kind).GroupKind(), v1alpha1.GroupVersion.Version)
		switch {
		case meta.IsNoMatchError(err) && kind == "NodePool":
			install.Fail("install the chart, or choose another cluster with --context", "Nebula is not installed in this cluster")
			return install.Or(""), nil
		case meta.IsNoMatchError(err):
			install.Fail("upgrade the chart with crds.enabled=true, or apply its CRDs", "the cluster does not have the kind %s", kind)
		case err != nil:
			return nil, fmt.Errorf("reaching the API server: %w", err)
		}
	}
	webhook := d.checkWebhook(ctx) // first, since it finds the release's namespace
	manager, answers := d.checkManager(ctx)
	return slices.Concat(
		install.Or("the cluster has all of Nebula's kinds"), manager, d.checkGateway(ctx), d.checkCertificate(ctx), webhook,
		d.checkSecrets(ctx), answers, d.checkWorkloads(ctx),
	), nil
}

// checkManager also returns the findings that only the manager can make.
func (d *Doctor) checkManager(ctx context.Context) (own, answers []v1alpha1.Finding) {
	check, question := finding.Check{Name: "manager"}, v1alpha1.ReviewSpec{Topic: v1alpha1.TopicHealth}
	var answer *v1alpha1.ReviewStatus
	err := errors.New("no replica is Ready")
	if down := d.checkDeployment(ctx, &check, managerName, "Pods that opt in are refused, and running ones go on"); !down {
		if answer, err = d.Ask(ctx, "", question); apierrors.IsForbidden(err) {
			answer, err = d.Ask(ctx, d.Namespace, question)
		}
		if err != nil && !apierrors.IsForbidden(err) {
			check.Fail("an administrator can read its log: kubectl logs --selector control-plane=controller-manager --prefix, in its namespace", "%v", err)
		} else if err != nil {
			check.Skip("have the role view, edit or nebula-view bound in your namespace, and name it with --namespace", "you may not ask it about namespace %s", d.Namespace)
		}
	}
	if err == nil {
		return check.Or("a leader answers"), answer.Findings
	}
	for _, name := range []string{"providers", "pools", "quotas", "orphans"} {
		unasked := finding.Check{Name: name}
		unasked.Skip("see the check of the manager", "only the manager can tell")
		answers = append(answers, unasked.Findings...)
	}
	return check.Or(""), answers
}

// missing gets an object, and reports whether there is none. It notes any other failure.
func (d *Doctor) missing(ctx context.Context, check *finding.Check, what string, key client.ObjectKey, object client.Object) bool {
	err := d.Client.Get(ctx, key, object)
	if err != nil && !apierrors.IsNotFound(err) {
		unread(check, what, err)
	}
	return apierrors.IsNotFound(err)
}

func unread(check *finding.Check, what string, err error) {
	if apierrors.IsForbidden(err) {
		check.Skip(askAdministrator, "you may not read %s", what)
	} else {
		check.Fail("run this again; if it lasts, check the API server", "reading %s: %v", what, err)
	}
}
