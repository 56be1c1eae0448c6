// Package manifest reads the files that people apply, and finds the workloads in them.
package manifest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// MaxBytes bounds one file, which may hold a whole rendered chart.
const MaxBytes = 16 << 20

// Read returns the objects in a stream of YAML documents or JSON values, with the items of Lists in their place.
func Read(r io.Reader) ([]*unstructured.Unstructured, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), MaxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("it is larger than %d MiB; give only the workloads", MaxBytes>>20)
	}
	// Files that were joined with cat have a byte order mark at the start of each.
	data = bytes.ReplaceAll(data, []byte("\n\ufeff"), []byte("\n"))

	var objects []*unstructured.Unstructured
	documents := yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(data)))
	for number := 1; ; number++ {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		} else if err == nil {
			objects, err = appendDocument(objects, document)
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", number, err)
		}
	}
}

// appendDocument takes one YAML document, or JSON values one after another.
func appendDocument(objects []*unstructured.Unstructured, document []byte) ([]*unstructured.Unstructured, error) {
	values := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(document), len(document))
	for {
		var value json.RawMessage
		err := values.Decode(&value)
		if errors.Is(err, io.EOF) {
			return objects, nil
		} else if err == nil {
			objects, err = appendValue(objects, value, nil)
		}
		if err != nil {
			return nil, err
		}
	}
}

// appendValue takes an object or a List. The items of a typed list, such as a PodList, need not repeat its type.
func appendValue(objects []*unstructured.Unstructured, value []byte, list *unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	switch {
	case len(value) == 0, string(value) == "null": // only comments
		return objects, nil
	case utiljson.Unmarshal(value, &object.Object) != nil:
		return nil, errors.New("it is not a Kubernetes object; check that this is the right file")
	case list != nil && object.GetKind() == "" && object.GetAPIVersion() == "":
		object.SetAPIVersion(list.GetAPIVersion())
		object.SetKind(strings.TrimSuffix(list.GetKind(), "List"))
	}
	if object.GetKind() == "" || object.GetAPIVersion() == "" {
		return nil, errors.New("it needs both apiVersion and kind")
	}
	if _, has := object.Object["items"]; !has || !strings.HasSuffix(object.GetKind(), "List") {
		return append(objects, object), nil
	}
	var content struct {
		Items []json.RawMessage `json:"items"`
	}
	err := json.Unmarshal(value, &content)
	for i := 0; err == nil && i < len(content.Items); i++ {
		if objects, err = appendValue(objects, content.Items[i], object); err != nil {
			err = fmt.Errorf("item %d: %w", i+1, err)
		}
	}
	return objects, err
}
