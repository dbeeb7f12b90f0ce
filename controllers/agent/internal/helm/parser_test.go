package helm

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestParser_NormalizesObjectsForServerSideApply(t *testing.T) {
	for text, expected := range map[string]string{
		"apiVersion: v1\nkind: Secret\nmetadata: {name: a}\ndata: {k: old, l: bA==}\nstringData: {k: v}":                     `"data":{"k":"dg==","l":"bA=="},"kind":"Secret","metadata":{"name":"a"}}`,
		"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a, resourceVersion: '7', uid: x}":                                 `"metadata":{"name":"a"}}`,
		"apiVersion: apiregistration.k8s.io/v1\nkind: APIService\nmetadata: {name: a}\nspec: {caBundle: ''}":                 `"spec":{}}`,
		"apiVersion: apiregistration.k8s.io/v1\nkind: APIService\nmetadata: {name: a}\nspec: {caBundle: eA==}":               `"spec":{"caBundle":"eA=="}}`,
		"apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: a}\naggregationRule: {}\nrules: []":   `"metadata":{"name":"a"}}`,
		"---\n# Source: a\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\nz: |\n  line\n---\n# Source: only comments": `"z":"line\n"}`,
	} {
		objects, err := newParser().parse(text)
		if err != nil || len(objects) != 1 {
			t.Fatalf("parse(%q) = %v, %v, expected one object", text, objects, err)
		}
		if actual, _ := json.Marshal(objects[0].Object); !strings.HasSuffix(string(actual), expected) {
			t.Errorf("parse(%q) = %s, expected the suffix %s", text, actual, expected)
		}
	}
}

func TestParser_NamesTemplateOfUnnamedObject(t *testing.T) {
	_, err := newParser().parse("---\n# Source: app/templates/x.yaml\napiVersion: v1\nkind: ConfigMap\n")
	if err == nil || !strings.Contains(err.Error(), "app/templates/x.yaml") {
		t.Fatalf("parse returned %v, expected an error that names the template", err)
	}
}

func FuzzParser_ReturnsOnlyAddressableObjects(f *testing.F) {
	f.Add("---\napiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData: {a: 1}\n---\n---\n")
	f.Add("apiVersion: v1\nkind: List\nitems: [{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: a}, webhooks: [1]}]")
	f.Fuzz(func(t *testing.T, text string) {
		objects, _ := newParser().parse(text)
		for _, object := range objects {
			if object.GetKind() == "" || object.GetName()+object.GetGenerateName() == "" {
				t.Fatalf("parse(%q) returned %v, which has no kind or name", text, object.Object)
			}
		}
	})
}
