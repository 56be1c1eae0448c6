package resolve_test

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/nebula/nebula/internal/resolve"
	"github.com/nebula/nebula/tests/testenv"
)

// secretValue must appear in no error and no portable Pod.
const secretValue = "hunter2"

var cluster client.Client

func TestMain(m *testing.M) {
	env := testenv.New()
	env.ControlPlane.GetAPIServer().Configure().Disable("disable-admission-plugins")
	testenv.Run(m, env, &cluster)
}

// fixture is a namespace with Secret "secret" and ConfigMap "config", and a resolver whose calls are recorded.
type fixture struct {
	*WithT
	*resolve.Resolver
	ctx       context.Context
	namespace string
	calls     *recorder
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	calls := &recorder{Client: cluster}
	f := &fixture{WithT: NewWithT(t), Resolver: &resolve.Resolver{Client: calls}, ctx: t.Context(), calls: calls}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	f.Expect(cluster.Create(f.ctx, namespace)).To(Succeed())
	f.namespace = namespace.Name

	f.create("default", &corev1.ServiceAccount{})
	f.create("secret", &corev1.Secret{StringData: map[string]string{"A": secretValue, "REF": "$(A)$$"}})
	f.create("config", &corev1.ConfigMap{Data: map[string]string{"A": "a", "1.b-c": "b\r\n"}, BinaryData: map[string][]byte{"BIN": {0, 0xff}}})
	return f
}

func (f *fixture) create(name string, object client.Object) {
	object.SetNamespace(f.namespace)
	object.SetName(name)
	f.Expect(cluster.Create(f.ctx, object)).To(Succeed())
}

// pod creates a Pod from members of its spec and of its one container, so that it has the API server's defaults.
func (f *fixture) pod(spec, container string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Labels:      map[string]string{"app": "train", "app.kubernetes.io/name": "x"},
		Annotations: map[string]string{"note": "say \"hi\"\n"},
	}}
	f.Expect(yaml.UnmarshalStrict([]byte("{containers: [{name: main, image: busybox, "+container+"}], "+spec+"}"), &pod.Spec)).To(Succeed())
	f.create("train", pod)
	return pod
}

// podMounting creates a Pod that mounts volume "v".
func (f *fixture) podMounting(volume string) *corev1.Pod {
	return f.pod("volumes: [{name: v, "+volume+"}]", "volumeMounts: [{name: v, mountPath: /v}], resources: {requests: {cpu: 250m}}")
}

// recorder notes what a resolver asks of the cluster, and fails it with err when that is set.
type recorder struct {
	client.Client
	names []string
	err   error
}

func (r *recorder) Get(ctx context.Context, key client.ObjectKey, object client.Object, opts ...client.GetOption) error {
	r.names = append(r.names, key.Name)
	if r.err != nil {
		return r.err
	}
	return r.Client.Get(ctx, key, object, opts...)
}

func (r *recorder) SubResource(name string) client.SubResourceClient {
	r.names = append(r.names, name)
	return r.Client.SubResource(name)
}
