package cli

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
)

// faltering fails some reads, and then has a Ready Sandbox.
type faltering struct {
	client.WithWatch
	failures []error
}

func (f *faltering) Get(_ context.Context, _ client.ObjectKey, object client.Object, _ ...client.GetOption) (err error) {
	if len(f.failures) > 0 {
		err, f.failures = f.failures[0], f.failures[1:]
	}
	object.(*v1alpha1.Sandbox).Status = v1alpha1.SandboxStatus{Phase: v1alpha1.SandboxReady, Conditions: []metav1.Condition{{Type: v1alpha1.ConditionReady}}}
	return err
}

func TestRunWaitsThroughALostConnectionButNotForADeletedSandbox(t *testing.T) {
	g, said := NewWithT(t), &strings.Builder{}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	await := func(failures ...error) error {
		r := &runner{session: &session{IOStreams: genericiooptions.IOStreams{ErrOut: said}}, cluster: &cluster{WithWatch: &faltering{failures: failures}}}
		return r.await(ctx, &v1alpha1.Sandbox{})
	}
	g.Expect(await(errors.New("no route to host"), apierrors.NewServiceUnavailable("restarting"))).To(Succeed())
	g.Expect(said.String()).To(ContainSubstring("no route to host"))
	g.Expect(await(apierrors.NewNotFound(schema.GroupResource{}, "dev"))).To(MatchError(ContainSubstring("was deleted")))
}
