package instancegroup

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	template "github.com/DataDog/datadog-agent/pkg/template/text"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/jsonpath"
	"sigs.k8s.io/yaml"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

const maxManifest = 256 << 10

// render returns the resource of strategy crd for the present try of the present upgrade.
func (p *pass) render() (*unstructured.Unstructured, error) {
	strategy, upgrade := p.group.Spec.Strategy.CRD, p.group.Status.Upgrade
	object, err := expand(strategy.Spec, p.group)
	if err != nil {
		return nil, fmt.Errorf("strategy.crd.spec: %w", err)
	}
	kind := object.GroupVersionKind()
	mapping, err := p.Client.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return nil, fmt.Errorf("strategy.crd.spec: %w; install its CRD", err)
	}
	resource := mapping.Resource.GroupResource()
	switch name := strings.ToLower(strategy.CRDName); {
	case name != resource.Resource && name != resource.String():
		return nil, fmt.Errorf("strategy.crd.crdName is %s, and the manifest is one of %s; correct one of them", strategy.CRDName, resource)
	case !slices.Contains(p.StrategyResources, resource.String()):
		return nil, fmt.Errorf("%s is not allowed; an administrator can add it to the Helm value instanceGroups.strategyResources", resource)
	case mapping.Scope.Name() != meta.RESTScopeNameNamespace, cmp.Or(object.GetNamespace(), p.group.Namespace) != p.group.Namespace:
		return nil, fmt.Errorf("strategy.crd.spec: the resource must be in the group's namespace, %s", p.group.Namespace)
	}
	if _, err := stateOf(object, strategy); err != nil {
		return nil, err
	}

	// One name for each try, so that no restart starts a second.
	try := sha256.Sum256(fmt.Append(nil, p.group.UID, upgrade.Revision, upgrade.StartTime.Unix(), upgrade.Retries))
	prefix := fmt.Sprintf("%.48s", cmp.Or(object.GetName(), object.GetGenerateName(), p.group.Name))
	object.SetName(fmt.Sprintf("%s-%x", strings.TrimRight(prefix, "-."), try[:4]))
	object.SetGenerateName("")
	object.SetNamespace(p.group.Namespace)
	object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{v1alpha1.LabelInstanceGroup: p.group.Name}))
	object.SetOwnerReferences([]metav1.OwnerReference{{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: "InstanceGroup", Name: p.group.Name, UID: p.group.UID, Controller: new(true),
	}})
	return object, nil
}

// expand uses a fork of text/template that calls no methods. With the original, the linker could drop none of the SDKs'.
func expand(text string, group *v1alpha1.InstanceGroup) (*unstructured.Unstructured, error) {
	parsed, err := template.New("spec").Option("missingkey=error").Parse(providers.PlainText([]byte(text)))
	if err != nil {
		return nil, err
	}
	var manifest boundedBuffer
	if err := parsed.Execute(&manifest, struct{ InstanceGroup *v1alpha1.InstanceGroup }{group.DeepCopy()}); err != nil {
		return nil, err
	}
	data, err := yaml.YAMLToJSONStrict(manifest.text.Bytes())
	if err != nil {
		return nil, err
	}
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(data); err != nil || object.GetAPIVersion() == "" {
		return nil, errors.New("it must be a whole manifest, with apiVersion and kind")
	}
	return object, nil
}

type boundedBuffer struct{ text bytes.Buffer }

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if b.text.Len()+len(p) > maxManifest {
		return 0, fmt.Errorf("it expands to more than %d KiB", maxManifest>>10)
	}
	return b.text.Write(p)
}

// stateOf takes the path as kubectl does, with or without its braces.
func stateOf(object *unstructured.Unstructured, strategy *v1alpha1.CRDStrategy) (string, error) {
	expression := strings.TrimSpace(strategy.StatusJSONPath)
	if !strings.HasPrefix(expression, "{") {
		expression = "{." + strings.TrimPrefix(strings.TrimPrefix(expression, "$"), ".") + "}"
	}
	path := jsonpath.New("state").AllowMissingKeys(true)
	if err := path.Parse(expression); err != nil {
		return "", fmt.Errorf("strategy.crd.statusJSONPath: %w", err)
	}
	var state strings.Builder
	_ = path.Execute(&state, object.Object) // a list may be too short yet for the path's index
	return strings.TrimSpace(state.String()), nil
}
