package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
)

const (
	// answerTimeout outlasts a change of leader, and the manager's own limit on one answer.
	answerTimeout = 30 * time.Second
	// tidyTimeout bounds a deletion that is made even after an interrupt.
	tidyTimeout = 10 * time.Second
)

// ask puts a question to the manager, about one namespace or with none about all.
func (c *cluster) ask(ctx context.Context, namespace string, question v1alpha1.ReviewSpec) (*v1alpha1.ReviewStatus, error) {
	review, spec, status := v1alpha1.NewReview(namespace)
	*spec = question
	review.SetGenerateName("kubectl-")
	switch err := c.Create(ctx, review); {
	case meta.IsNoMatchError(err):
		return nil, fmt.Errorf("Nebula is not installed in this cluster, or is older than this plugin: %w", err) //nolint:staticcheck // A name.
	case apierrors.IsForbidden(err) && namespace == "":
		return nil, fmt.Errorf("%w; all namespaces need the ClusterRole nebula-view in a ClusterRoleBinding", err)
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("%w; use --namespace for one in which you have the role view, edit or nebula-view", err)
	case err != nil:
		return nil, err
	}
	defer c.tidy(ctx, review) //nolint:errcheck // The manager deletes any that is left.

	timeout := cmp.Or(c.config.Timeout, answerTimeout)
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// Polling needs no right to list or watch what others have asked.
	often := wait.Backoff{Duration: 10 * time.Millisecond, Factor: 1.5, Steps: 10}
	err := often.DelayFunc().Until(waiting, false, true, func(ctx context.Context) (bool, error) {
		err := c.Get(ctx, client.ObjectKeyFromObject(review), review)
		return status.Answered, err
	})
	switch {
	case err != nil && waiting.Err() != nil && ctx.Err() == nil:
		return nil, fmt.Errorf("no manager answered within %s: it is down, or no replica leads", timeout)
	case err != nil:
		return nil, err
	case status.Error != "":
		return nil, errors.New(status.Error)
	}
	return status, nil
}

// tidy deletes this very object, even if the user has interrupted.
func (c *cluster) tidy(ctx context.Context, object client.Object) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
	defer cancel()
	return client.IgnoreNotFound(c.Delete(ctx, object, client.Preconditions{UID: new(object.GetUID())}))
}

// scope is the namespace to ask about.
func (c *cluster) scope(all bool) string {
	if all {
		return ""
	}
	return c.namespace
}
