package manifest

import (
	"context"
	"encoding/json"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Overlay is objects that have not been created, which a client can be made to see.
type Overlay map[overlayKey][]byte

type overlayKey struct {
	kind schema.GroupKind
	key  client.ObjectKey
}

// Add takes an object whose apiVersion and kind are set.
func (o Overlay) Add(object client.Object) (err error) {
	o[overlayKey{object.GetObjectKind().GroupVersionKind().GroupKind(), client.ObjectKeyFromObject(object)}], err = json.Marshal(object)
	return err
}

// Has reports whether Add was given such an object.
func (o Overlay) Has(kind schema.GroupKind, key client.ObjectKey) bool {
	return o[overlayKey{kind, key}] != nil
}

// Over returns a client whose Get finds these objects first, and whose writes are dry runs.
func (o Overlay) Over(c client.Client) client.Client {
	return overlaid{Client: client.NewDryRunClient(c), objects: o}
}

type overlaid struct {
	client.Client
	objects Overlay
}

func (c overlaid) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	kind, err := c.GroupVersionKindFor(object)
	if data := c.objects[overlayKey{kind.GroupKind(), key}]; err == nil && data != nil {
		return json.Unmarshal(data, object)
	}
	return c.Client.Get(ctx, key, object, options...)
}
