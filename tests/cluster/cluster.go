// Package cluster is what the end-to-end tests and the benchmarks share: a real cluster, named by
// the environment, and the packaged chart to install on it.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula/nebula/api/v1alpha1"
)

// Patience bounds a wait. It is long because it only ever ends a failure.
const Patience = 3 * time.Minute

// Cluster is an administrator's access to the cluster under test.
type Cluster struct {
	client.Client
	Clientset kubernetes.Interface
	Config    *rest.Config

	// Kubeconfig and Chart are paths.
	Kubeconfig, Chart           string
	ManagerImage, WorkloadImage string

	reserved bool
}

// Env returns an environment variable that must be set.
func Env(name string) (string, error) {
	if value := os.Getenv(name); value != "" {
		return value, nil
	}
	return "", fmt.Errorf("%s is not set: use make test-e2e or make bench, or see docs/development.md", name)
}

// Connect reaches the cluster of NEBULA_E2E_KUBECONFIG. It never falls back on a default kubeconfig.
func Connect() (*Cluster, error) {
	log.SetLogger(logr.Discard())
	c := &Cluster{}
	var errs [4]error
	c.Kubeconfig, errs[0] = Env("NEBULA_E2E_KUBECONFIG")
	c.Chart, errs[1] = Env("NEBULA_E2E_CHART")
	c.ManagerImage, errs[2] = Env("NEBULA_E2E_IMAGE")
	c.WorkloadImage, errs[3] = Env("NEBULA_E2E_WORKLOAD_IMAGE")
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	return c.connect()
}

// ConnectMember reaches one of the lab's member clusters, and returns the path of Nebula's own kubeconfig for it.
func ConnectMember(name string) (member *Cluster, kubeconfig string, err error) {
	dir, err := Env("NEBULA_E2E_MEMBERS")
	if err != nil {
		return nil, "", err
	}
	member, err = (&Cluster{Kubeconfig: filepath.Join(dir, name, "admin.kubeconfig")}).connect()
	if err != nil {
		return nil, "", fmt.Errorf("%w: start the members with scripts/lab members", err)
	}
	return member, filepath.Join(dir, name, "nebula.kubeconfig"), nil
}

func (c *Cluster) connect() (_ *Cluster, err error) {
	if c.Config, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig); err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	c.Config.QPS = -1
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	if c.Client, err = client.New(c.Config, client.Options{Scheme: scheme}); err != nil {
		return nil, err
	}
	if c.Clientset, err = kubernetes.NewForConfig(c.Config); err != nil {
		return nil, err
	}
	return c, nil
}

// Await calls check until it succeeds, and otherwise returns its last complaint.
func Await(ctx context.Context, check func() error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, Patience, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	})
	if err != nil {
		return errors.Join(err, last)
	}
	return nil
}

// CreateNamespace returns once the namespace accepts Pods.
func (c *Cluster) CreateNamespace(ctx context.Context, namespace *corev1.Namespace) error {
	if err := c.Create(ctx, namespace); err != nil {
		return err
	}
	return Await(ctx, func() error {
		return c.Get(ctx, client.ObjectKey{Namespace: namespace.Name, Name: "default"}, &corev1.ServiceAccount{})
	})
}

// Remove deletes objects and waits until they are gone.
func (c *Cluster) Remove(ctx context.Context, objects ...client.Object) error {
	var errs []error
	for _, object := range objects {
		errs = append(errs, client.IgnoreNotFound(c.Delete(ctx, object)))
	}
	for _, object := range objects {
		errs = append(errs, Await(ctx, func() error {
			if err := c.Get(ctx, client.ObjectKeyFromObject(object), object); err != nil {
				return client.IgnoreNotFound(err)
			}
			return fmt.Errorf("%T %s still exists", object, object.GetName())
		}))
	}
	return errors.Join(errs...)
}

// WatchPods shows every version of a namespace's Pods to see, in order, until ctx ends. The empty
// namespace is all of them.
func (c *Cluster) WatchPods(ctx context.Context, namespace string, see func(pod *corev1.Pod, gone bool), only ...fields.Selector) error {
	pods, selector := c.Clientset.CoreV1().Pods(namespace), fields.AndSelectors(only...).String()
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		// The typed client asks for protobuf, which keeps the watch from weighing on a benchmark.
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
				o.FieldSelector = selector
				return pods.List(ctx, o)
			},
			WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
				o.FieldSelector = selector
				return pods.Watch(ctx, o)
			},
		},
		ObjectType: &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(pod any) { see(pod.(*corev1.Pod), false) },
			UpdateFunc: func(_, pod any) { see(pod.(*corev1.Pod), false) },
			DeleteFunc: func(pod any) {
				if missed, ok := pod.(cache.DeletedFinalStateUnknown); ok {
					pod = missed.Obj
				}
				see(pod.(*corev1.Pod), true)
			},
		},
	})
	go informer.RunWithContext(ctx)
	return Await(ctx, func() error {
		if !informer.HasSynced() {
			return errors.New("the watch on Pods has not started")
		}
		return nil
	})
}
