package render

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
)

var sampleDocuments = []string{
	"apiVersion: v1\nkind: Service\nmetadata: {name: a}\n",
	"\n  \napiVersion: v1\nkind: ConfigMap\nmetadata: {name: b}\ndata:\n  kept: |+\n    text\n\n",
	"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndata:\n  last: |\n    text",
	"apiVersion: example.com/v1\r\nkind: Zebra\r\nmetadata: {name: d}\r\n",
	`{"apiVersion": "example.com/v1", "kind": "Ant \"\u00e9\"", "metadata": {"name": "e"}}` + "\n",
	"apiVersion: v1\nkind: List\nitems: [{apiVersion: v1, kind: Secret, metadata: {name: f}}]\n",
	"apiVersion: v1\nkind: Secret\nmetadata: {name: g, annotations: {number: 1}}\n",
	"apiVersion: v1\nkind: Pod\nmetadata: {name: h, annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: 5}}\n",
	"apiVersion: v1\nkind: Pod\nmetadata: {name: i, annotations: {\"helm.sh/\\x68ook\": post-install}}\n",
	"apiVersion: v1\nkind: Pod\nmetadata: {name: j, annotations: {helm.sh/hook: crd-install}}\n",
	"# only a comment\n",
	"\n",
}

// requireHelmManifest fails unless setManifest fails, or has the same result as Helm's sorter on the unchanged files.
func requireHelmManifest(t *testing.T, files map[string]string) error {
	t.Helper()
	var output Output
	if err := setManifest(&output, files); err != nil {
		return err
	}
	hooks, documents, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	if err != nil {
		t.Fatalf("setManifest accepted %q, but Helm returned %v", files, err)
	}
	var expected strings.Builder
	for _, document := range documents {
		text := fmt.Sprintf("# Source: %s\n%s\n", document.Name, document.Content)
		expected.WriteString("---\n" + text)
		cached, cachedErr := output.Converted.ParseObjects(text)
		parsed, parseErr := ConvertedDocuments(nil).ParseObjects(text)
		if cachedErr != nil || parseErr != nil || !reflect.DeepEqual(cached, parsed) {
			t.Fatalf("the converted objects of %q are %v, %v, expected %v, %v", text, cached, cachedErr, parsed, parseErr)
		}
	}
	if output.Manifest != expected.String() || !reflect.DeepEqual(output.Hooks, hooks) {
		t.Fatalf("files %q have the manifest %q and the hooks %v, expected %q and %v", files, output.Manifest, output.Hooks, &expected, hooks)
	}
	return nil
}

func TestSetManifest_MatchesHelm(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		files := map[string]string{}
		for i := range 1 + random.IntN(4) {
			var documents []string
			for range random.IntN(4) {
				documents = append(documents, sampleDocuments[random.IntN(len(sampleDocuments))])
			}
			files[fmt.Sprintf("app/templates/%d.yaml", i)] = strings.Join(documents, "\n---\n")
		}
		if err := requireHelmManifest(t, files); err != nil {
			t.Fatalf("setManifest(%q) returned %v", files, err)
		}
	}
}

func FuzzSetManifest_MatchesHelm(f *testing.F) {
	for i, document := range sampleDocuments {
		f.Add(document, strings.Join(sampleDocuments[:i], "\n--- # next\n"))
	}
	f.Add("apiVersion: v1\nkind: Pod\nmetadata: {name: a, annotations: {nested: {a: b}}}", "kind: \"Pod\"\nplaceholder: 0\n")
	f.Fuzz(func(t *testing.T, first, second string) {
		// An error is allowed: Lading rejects more than Helm's sorter, such as a document with no kind.
		_ = requireHelmManifest(t, map[string]string{"app/templates/a.yaml": first, "app/templates/b.yaml": second})
	})
}
