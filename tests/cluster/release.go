package cluster

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/cli/values"
	"helm.sh/helm/v3/pkg/getter"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
)

// The names of the release under test.
const (
	Release   = "nebula"
	Namespace = "nebula-system"
	// Manager is the Deployment and its ServiceAccount.
	Manager = "nebula-controller-manager"
	// Gateway is a Deployment.
	Gateway = "nebula-gateway"
)

// Managers selects the manager's Pods.
var Managers = client.MatchingLabels{"control-plane": "controller-manager"}

// Install is `helm install --create-namespace --wait` with these flags and the manager's image.
func (c *Cluster) Install(ctx context.Context, flags values.Options) error {
	if err := c.Reserve(ctx); err != nil {
		return err
	}
	chart, err := loader.Load(c.Chart)
	if err != nil {
		return fmt.Errorf("reading NEBULA_E2E_CHART: %w", err)
	}
	flags.StringValues = append(ImageValues(c.ManagerImage), flags.StringValues...)
	flags.Values = append([]string{"crds.keep=false"}, flags.Values...)
	merged, err := flags.MergeValues(getter.Providers{})
	if err != nil {
		return err
	}
	disableMetadata(merged)
	helm, err := c.helm()
	if err != nil {
		return err
	}
	install := action.NewInstall(helm)
	install.ReleaseName, install.Namespace, install.CreateNamespace = Release, Namespace, true
	install.Wait, install.Timeout = true, Patience
	if _, err := install.RunWithContext(ctx, chart, merged); err != nil {
		return fmt.Errorf("helm install: %w", err)
	}
	return nil
}

// Uninstall removes what Install made, however far that got, and the virtual nodes.
func (c *Cluster) Uninstall(ctx context.Context) error {
	if !c.reserved {
		return nil
	}
	helm, err := c.helm()
	if err != nil {
		return err
	}
	uninstall := action.NewUninstall(helm)
	uninstall.IgnoreNotFound, uninstall.Wait, uninstall.Timeout = true, true, Patience
	if _, err := uninstall.Run(Release); err != nil {
		return fmt.Errorf("helm uninstall: %w", err)
	}
	// The namespace goes first, because a manager that still runs would bring its nodes back.
	return errors.Join(
		c.Remove(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace}}),
		c.DeleteAllOf(ctx, &corev1.Node{}, client.HasLabels{v1alpha1.LabelProvider}),
	)
}

// Reserve checks that the cluster has no Nebula, so that Uninstall removes nothing that was there before.
func (c *Cluster) Reserve(ctx context.Context) error {
	crd := &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"},
		ObjectMeta: metav1.ObjectMeta{Name: "nodeclaims." + v1alpha1.Group},
	}
	for _, object := range []client.Object{crd, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace}}} {
		if err := c.Get(ctx, client.ObjectKeyFromObject(object), object); err == nil {
			return fmt.Errorf("the cluster already has %s: use one without Nebula", object.GetName())
		} else if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	c.reserved = true
	return nil
}

func (c *Cluster) helm() (*action.Configuration, error) {
	access := genericclioptions.NewConfigFlags(true).WithDiscoveryBurst(300)
	access.KubeConfig, access.Namespace = &c.Kubeconfig, new(Namespace)
	// The rate limit is the helm command's.
	access.WrapConfigFn = func(config *rest.Config) *rest.Config {
		config.Burst = 100
		return config
	}
	helm := &action.Configuration{}
	return helm, helm.Init(access, Namespace, "secret", func(string, ...any) {})
}

// disableMetadata keeps the AWS SDK, when it has no credentials, from asking the cluster's own cloud for a role.
func disableMetadata(values map[string]any) {
	variable := map[string]any{"name": "AWS_EC2_METADATA_DISABLED", "value": "true"}
	env, _ := values["extraEnv"].([]any)
	if !slices.ContainsFunc(env, func(other any) bool { return reflect.DeepEqual(other, variable) }) {
		values["extraEnv"] = append(env, variable)
	}
}

// ImageValues are the --set-string values that name a manager image.
func ImageValues(image string) []string {
	repository, digest, _ := strings.Cut(image, "@")
	tag := "latest"
	if i := strings.LastIndex(repository, ":"); i > strings.LastIndex(repository, "/") {
		repository, tag = repository[:i], repository[i+1:]
	}
	return []string{"image.repository=" + repository, "image.tag=" + tag, "image.digest=" + digest}
}
