package cert

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// +kubebuilder:rbac:groups="",namespace=system,resources=services,resourceNames=nebula-webhook-service,verbs=list;watch;patch
// +kubebuilder:rbac:groups=discovery.k8s.io,namespace=system,resources=endpointslices,verbs=list;watch

// The chart registers a webhook at probePath for updates that put probeLabel on the webhook Service.
const (
	probePath  = "/probe-route"
	probeLabel = "nebula.inftyai.com/route-probe"
)

const (
	// reasonReached marks the refusal with which a replica answers a probe.
	reasonReached metav1.StatusReason = "NebulaWebhookReached"

	probeInterval = 100 * time.Millisecond
	// routePatience bounds the wait, because a cluster may block the probe and still route Pods' admission.
	routePatience = 20 * time.Second
)

// route closes the gap between a Pod turning Ready and its Service carrying
// traffic, in which `helm install --wait` would return and admission would fail.
//
// A replica turns Ready only after a dry run through the API server has reached
// a webhook. The first one could never be reached that way, so the Service
// publishes unready addresses for as long as it has nothing better. A rolling
// update always has a Ready replica, and so never sends traffic to an unready one.
type route struct {
	namespace string
	podName   string
	serving   *serving
	patience  time.Duration
	reader    client.Reader
	writer    client.Writer
	log       logr.Logger

	settled atomic.Bool
	// leaving is set while this replica's Pod is terminating.
	leaving atomic.Bool
}

func (r *route) setup(mgr ctrl.Manager, objects cache.Cache) error {
	r.reader, r.writer = objects, client.WithFieldOwner(mgr.GetClient(), fieldOwner)
	r.log = mgr.GetLogger().WithName("webhook-route")
	mgr.GetWebhookServer().Register(probePath, &admission.Webhook{Handler: admission.HandlerFunc(answerProbe)})
	if err := mgr.Add(everyReplica(r.await)); err != nil {
		return err
	}
	return addLoop(mgr, "webhook-route", r, objects, &corev1.Service{}, &discoveryv1.EndpointSlice{})
}

func (r *route) check() error {
	if !r.settled.Load() {
		return errors.New("the API server has not reached the Service " + ServiceName + " yet")
	}
	return nil
}

// Reconcile publishes unready addresses exactly while the Service has no others.
// The chart leaves the field out, so Helm and GitOps tools see no drift in it.
func (r *route) Reconcile(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	var list discoveryv1.EndpointSliceList
	if err := r.reader.List(ctx, &list); err != nil {
		return ctrl.Result{}, err
	}
	var endpoints []discoveryv1.Endpoint
	for _, slice := range list.Items {
		endpoints = append(endpoints, slice.Endpoints...)
	}
	r.leaving.Store(slices.ContainsFunc(endpoints, func(e discoveryv1.Endpoint) bool {
		return terminating(e) && e.TargetRef != nil && e.TargetRef.Name == r.podName
	}))

	var service corev1.Service
	if err := r.reader.Get(ctx, client.ObjectKeyFromObject(r.service()), &service); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	publish := onlyStarting(endpoints)
	if publish == service.Spec.PublishNotReadyAddresses {
		return ctrl.Result{}, nil
	}
	patch := client.MergeFrom(service.DeepCopy())
	service.Spec.PublishNotReadyAddresses = publish
	if err := r.writer.Patch(ctx, &service, patch); client.IgnoreNotFound(err) != nil {
		return ctrl.Result{}, fmt.Errorf("setting publishNotReadyAddresses to %t: %w", publish, err)
	}
	return ctrl.Result{}, nil
}

// onlyStarting reports whether there are replicas, and none is Ready or terminating.
// It reads Serving, which unlike Ready still follows the Pod while all addresses are published.
func onlyStarting(endpoints []discoveryv1.Endpoint) bool {
	return len(endpoints) > 0 && !slices.ContainsFunc(endpoints, func(e discoveryv1.Endpoint) bool {
		return ptr.Deref(e.Conditions.Serving, true) || terminating(e)
	})
}

func terminating(e discoveryv1.Endpoint) bool {
	return ptr.Deref(e.Conditions.Terminating, false)
}

// await probes until the API server reaches a replica, this one or another.
func (r *route) await(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-r.serving.ready:
	}
	defer r.settled.Store(true)
	if slices.ContainsFunc(r.serving.state.Load().hooks, func(h hook) bool { return h.client.URL != nil }) {
		return nil // Called by URL, so no Service is in the way.
	}

	probe := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"`+probeLabel+`":"true"}}}`))
	var answer error
	err := wait.PollUntilContextTimeout(ctx, probeInterval, r.patience, true, func(ctx context.Context) (bool, error) {
		if err := r.writer.Patch(ctx, r.service(), probe, client.DryRunAll); ctx.Err() == nil {
			answer = err
		}
		return apierrors.ReasonForError(answer) == reasonReached, nil
	})
	switch {
	case err == nil:
		r.log.Info("the API server reaches the webhooks")
	case ctx.Err() == nil:
		r.log.Error(answer, "the API server has not reached the webhooks; if Pods are refused, "+
			"allow traffic from the control plane to the manager's webhook port", "service", ServiceName, "waited", r.patience)
	}
	return nil
}

// answerProbe refuses a dry run, because the API server also allows a request whose webhook it could not reach.
func answerProbe(_ context.Context, request admission.Request) admission.Response {
	if !ptr.Deref(request.DryRun, false) {
		return admission.Allowed("")
	}
	response := admission.Denied("the probe arrived")
	response.Result.Reason = reasonReached
	return response
}

func (r *route) service() *corev1.Service {
	return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: ServiceName}}
}
