package manifest

import (
	"bytes"
	"fmt"
	"strings"

	yamlv2 "go.yaml.in/yaml/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"lading.dev/lading/pkg/redact"
)

// The errors for a document that is not a Kubernetes object.
var (
	ErrNoKind       = redact.New("the document has no kind")
	ErrNoAPIVersion = redact.New("the document has no apiVersion")
)

// Object is a Kubernetes object with the file and line that it came from.
type Object struct {
	unstructured.Unstructured
	File string
	Line int
	// text is the source YAML. It is nil once the object has been modified.
	text []byte
}

// Parse returns the objects in data. Every document must be an object or a list of objects.
func Parse(file string, data []byte) ([]*Object, error) {
	return parseObjects(splitDocuments(file, data))
}

// ParseTemplateOutput is Parse for the output of a chart template. Like Helm, it ignores the indentation of each
// document's first line.
func ParseTemplateOutput(file string, data []byte) ([]*Object, error) {
	unparsed := splitDocuments(file, data)
	for i := range unparsed {
		unparsed[i].Text = bytes.TrimLeft(unparsed[i].Text, " \t")
	}
	return parseObjects(unparsed)
}

func parseObjects(unparsed []Document) ([]*Object, error) {
	documents, err := convertToJSON(unparsed)
	if err != nil {
		return nil, err
	}
	return DecodeObjects(documents)
}

// DecodeObjects returns the objects of all documents.
func DecodeObjects(documents []Document) ([]*Object, error) {
	var objects []*Object
	for _, d := range documents {
		decoded, err := d.DecodeObjects()
		if err != nil {
			return nil, err
		}
		objects = append(objects, decoded...)
	}
	return objects, nil
}

// DecodeObjects returns the document's object, or the items of a list.
func (d Document) DecodeObjects() ([]*Object, error) {
	var value any
	if err := json.Unmarshal(d.JSON, &value); err != nil {
		return nil, d.Errorf("%w", err)
	}
	content, isMap := value.(map[string]any)
	if isMap && len(content) == 0 {
		return nil, nil
	}
	object := &Object{Object: content, File: d.File, Line: d.Line}
	if object.GetKind() == "" {
		return nil, d.Errorf("%w", ErrNoKind)
	}
	if object.GetAPIVersion() == "" {
		return nil, d.Errorf("%w", ErrNoAPIVersion)
	}
	if items, ok := content["items"]; ok && (object.IsList() || items == nil && strings.HasSuffix(object.GetKind(), "List")) {
		return object.decodeListItems()
	}
	// Not all JSON is YAML, and Helm would break an indented document, so those are serialized again.
	if len(d.Text) > 0 && !strings.ContainsRune("{ \t", rune(d.Text[0])) {
		object.text = d.Text
	}
	return []*Object{object}, nil
}

// decodeListItems returns the items of a list. An item without kind and apiVersion takes them from the list.
func (o *Object) decodeListItems() ([]*Object, error) {
	list, _ := o.Object["items"].([]any)
	objects := make([]*Object, len(list))
	for i, entry := range list {
		content, _ := entry.(map[string]any)
		item := &Object{Object: content, File: o.File, Line: o.Line}
		if content != nil && item.GetKind() == "" && item.GetAPIVersion() == "" {
			item.SetKind(strings.TrimSuffix(o.GetKind(), "List"))
			item.SetAPIVersion(o.GetAPIVersion())
		}
		if item.GetKind() == "" {
			return nil, o.Errorf("item %d: %w", i, ErrNoKind)
		}
		objects[i] = item
	}
	return objects, nil
}

// Errorf returns an Error at the object's file and line.
func (o *Object) Errorf(format string, args ...any) error {
	return Document{File: o.File, Line: o.Line}.Errorf(format, args...)
}

// MarkModified must be called after modifying the object, so that YAML does not return the source text.
func (o *Object) MarkModified() { o.text = nil }

// YAML returns the object as one document that ends in a newline.
func (o *Object) YAML() ([]byte, error) {
	if o.text != nil {
		return o.text, nil
	}
	return o.CanonicalYAML()
}

// CanonicalYAML returns the object as YAML with sorted keys and no comments. Its scalars are quoted so that every parser
// reads them as Kubernetes does.
func (o *Object) CanonicalYAML() ([]byte, error) { return yamlv2.Marshal(o.Object) }

// ID identifies the object by group, kind, namespace and name. defaultNamespace applies if the object has none.
func (o *Object) ID(defaultNamespace string) string {
	namespace := o.GetNamespace()
	if namespace == "" {
		namespace = defaultNamespace
	}
	if o.IsClusterScoped() {
		return fmt.Sprintf("%s %s", o.GroupVersionKind().GroupKind(), o.GetName())
	}
	return fmt.Sprintf("%s %s/%s", o.GroupVersionKind().GroupKind(), namespace, o.GetName())
}

// Join returns the objects as one YAML stream.
func Join(objects []*Object) ([]byte, error) {
	var stream []byte
	for _, o := range objects {
		text, err := o.YAML()
		if err != nil {
			return nil, o.Errorf("%w", err)
		}
		stream = append(append(stream, "---\n"...), text...)
	}
	return stream, nil
}
