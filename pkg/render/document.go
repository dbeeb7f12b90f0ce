package render

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	release "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"

	"lading.dev/lading/pkg/manifest"
	"lading.dev/lading/pkg/parallel"
)

// sourcePrefix starts the comment with which Helm names the template of each document in a manifest.
const sourcePrefix = "# Source: "

// ConvertedDocuments has the JSON of a manifest's documents, by the SHA-256 of their text.
// It saves the reader of the manifest from parsing YAML that the worker has parsed.
type ConvertedDocuments map[[sha256.Size]byte][]manifest.Document

// ParseObjects returns the objects in text, one document of a manifest. c may be nil, or lack that document.
func (c ConvertedDocuments) ParseObjects(text string) ([]*manifest.Object, error) {
	documents, isConverted := c[sha256.Sum256([]byte(text))]
	if !isConverted {
		var err error
		documents, err = convertDocument(text)
		if err != nil {
			return nil, err
		}
	}
	return manifest.DecodeObjects(documents)
}

// convertDocument returns the JSON of text, one document of a manifest, with the name of its template.
func convertDocument(text string) ([]manifest.Document, error) {
	source := "the manifest"
	if named, found := strings.CutPrefix(text, sourcePrefix); found {
		source, _, _ = strings.Cut(named, "\n")
	}
	documents, err := manifest.ParseDocuments(source, []byte(text))
	for i := range documents {
		documents[i].Text = nil
	}
	return documents, err
}

// formatDocument returns content as it appears in a manifest, without the separator.
func formatDocument(templateName, content string) string {
	return sourcePrefix + templateName + "\n" + content + "\n"
}

// outputDocument is one document of a template's output.
type outputDocument struct {
	content   string
	converted []manifest.Document
	// objectBytes is the estimated size of its objects.
	objectBytes int
}

// setManifest sets output.Manifest, output.Hooks and output.Converted from files, which maps template names to their output.
//
// Helm's sorter parses every document to read its kind. So a file with no hook is replaced with placeholders, which
// have only the kinds.
func setManifest(output *Output, files map[string]string) error {
	names := slices.Sorted(maps.Keys(files))
	parsed, err := parallel.MapCPU(names, func(name string) ([]outputDocument, error) { return parseOutput(name, files[name]) })
	if err != nil {
		return err
	}
	output.Converted = ConvertedDocuments{}
	sorterFiles := maps.Clone(files)
	contentByPlaceholder := map[string]string{}
	for i, name := range names {
		var placeholders []string
		for _, document := range parsed[i] {
			output.Converted[sha256.Sum256([]byte(formatDocument(name, document.content)))] = document.converted
			output.objectBytes += document.objectBytes
			if kind, isPlain := document.getPlainKind(); isPlain {
				placeholder := fmt.Sprintf("kind: %q\nplaceholder: %d\n", kind, len(contentByPlaceholder))
				contentByPlaceholder[placeholder] = document.content
				placeholders = append(placeholders, placeholder)
			}
		}
		if len(placeholders) == len(parsed[i]) {
			sorterFiles[name] = strings.Join(placeholders, "---\n")
		}
	}
	hooks, sorted, err := releaseutil.SortManifests(sorterFiles, nil, releaseutil.InstallOrder)
	if err != nil {
		return err
	}
	var stream strings.Builder
	for _, document := range sorted {
		content, isPlaceholder := contentByPlaceholder[document.Content]
		if !isPlaceholder {
			content = document.Content
		}
		stream.WriteString("---\n" + formatDocument(document.Name, content))
	}
	output.Manifest = stream.String()
	output.Hooks = hooks
	return nil
}

// parseOutput parses the output of a template as the reader of the manifest would.
func parseOutput(templateName, output string) ([]outputDocument, error) {
	var documents []outputDocument
	for _, content := range splitOutput(output) {
		converted, err := convertDocument(formatDocument(templateName, content))
		if err != nil {
			return nil, err
		}
		objects, err := manifest.DecodeObjects(converted)
		if err != nil {
			return nil, err
		}
		documents = append(documents, outputDocument{content: content, converted: converted, objectBytes: estimateObjectsSize(objects)})
	}
	return documents, nil
}

// splitOutput returns the documents in the output of a template, as Helm splits them.
func splitOutput(output string) []string {
	documents := releaseutil.SplitManifests(output)
	keys := slices.Collect(maps.Keys(documents))
	sort.Sort(releaseutil.BySplitManifestsOrder(keys))
	contents := make([]string, len(keys))
	for i, key := range keys {
		contents[i] = documents[key]
	}
	return contents
}

// getPlainKind returns the kind that Helm's sorter reads. isPlain is false for a hook, and if Helm may read d differently.
func (d outputDocument) getPlainKind() (kind string, isPlain bool) {
	var head releaseutil.SimpleHead
	if len(d.converted) > 1 || (len(d.converted) == 1 && json.Unmarshal(d.converted[0].JSON, &head) != nil) {
		return "", false
	}
	if head.Metadata == nil {
		return head.Kind, true
	}
	_, isHook := head.Metadata.Annotations[release.HookAnnotation]
	return head.Kind, !isHook
}

// getJSONBytes returns the total size of the JSON in c.
func (c ConvertedDocuments) getJSONBytes() int {
	size := 0
	for _, documents := range c {
		for _, document := range documents {
			size += len(document.File) + len(document.JSON)
		}
	}
	return size
}
