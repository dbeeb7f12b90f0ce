package render

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/kyaml/kio"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"lading.dev/lading/pkg/manifest"
)

// templateNameAnnotation carries a document's template name through the post-renderer. The key is Helm's.
const templateNameAnnotation = "postrenderer.helm.sh/postrender-filename"

// postRenderFiles runs postRender over files, which maps template names to their output, and formats the result as Helm
// does for a post-renderer. It also returns the resulting objects.
func (p *Plan) postRenderFiles(files map[string]string) (map[string]string, []*manifest.Object, error) {
	merged, err := p.mergeFiles(files)
	if err != nil {
		return nil, nil, err
	}
	objects, err := manifest.Parse("the chart's output", []byte(merged))
	if err != nil {
		return nil, nil, err
	}
	objects, err = p.postRender(objects)
	if err != nil {
		return nil, nil, err
	}
	stream, err := manifest.Join(objects)
	if err != nil {
		return nil, nil, err
	}
	for _, object := range objects {
		removeTemplateName(object)
	}
	files, err = splitFiles(string(stream))
	return files, objects, err
}

// mergeFiles returns the documents in files as one stream, each with a templateNameAnnotation.
func (p *Plan) mergeFiles(files map[string]string) (string, error) {
	var merged []*kyaml.RNode
	for _, name := range slices.Sorted(maps.Keys(files)) {
		for _, document := range splitOutput(files[name]) {
			nodes, err := parseAnnotated(name, document)
			if err != nil {
				return "", newFileError(p.getTemplatePath(name), err)
			}
			merged = append(merged, nodes...)
		}
	}
	return kio.StringAll(merged)
}

// parseAnnotated returns the objects of document, with templateName as their templateNameAnnotation.
// It expands aliases, because kyaml separates a List's items from their anchors and edits shared nodes. It also
// serializes a document again if kyaml rejects what Kubernetes accepts.
func parseAnnotated(templateName, document string) ([]*kyaml.RNode, error) {
	nodes, err := kio.ParseAll(document)
	if err == nil && !slices.ContainsFunc(nodes, func(node *kyaml.RNode) bool { return containsAnchorOrAlias(node.YNode()) }) &&
		annotateNodes(nodes, templateName) == nil {
		return nodes, nil
	}
	objects, err := manifest.ParseTemplateOutput("the rendered output", []byte(document))
	if err != nil {
		return nil, err
	}
	for _, object := range objects {
		object.MarkModified()
	}
	stream, err := manifest.Join(objects)
	if err != nil {
		return nil, err
	}
	nodes, err = kio.ParseAll(string(stream))
	if err != nil {
		return nil, err
	}
	return nodes, annotateNodes(nodes, templateName)
}

func annotateNodes(nodes []*kyaml.RNode, templateName string) error {
	for _, node := range nodes {
		if err := node.PipeE(kyaml.SetAnnotation(templateNameAnnotation, templateName)); err != nil {
			return err
		}
	}
	return nil
}

func containsAnchorOrAlias(node *kyaml.Node) bool {
	return node.Kind == kyaml.AliasNode || node.Anchor != "" || slices.ContainsFunc(node.Content, containsAnchorOrAlias)
}

// splitFiles is the inverse of mergeFiles. A document without a templateNameAnnotation gets the name that Helm gives it.
func splitFiles(stream string) (map[string]string, error) {
	nodes, err := kio.ParseAll(stream)
	if err != nil {
		return nil, err
	}
	byName := map[string][]*kyaml.RNode{}
	for i, node := range nodes {
		name := node.GetAnnotations(templateNameAnnotation)[templateNameAnnotation]
		if name == "" {
			name = fmt.Sprintf("generated-by-postrender-%d.yaml", i)
		}
		if err := node.PipeE(kyaml.ClearAnnotation(templateNameAnnotation)); err != nil {
			return nil, err
		}
		byName[name] = append(byName[name], node)
	}
	files := map[string]string{}
	for name, fileNodes := range byName {
		files[name], err = kio.StringAll(fileNodes)
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

func removeTemplateName(object *manifest.Object) {
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", templateNameAnnotation)
	if annotations, found, _ := unstructured.NestedMap(object.Object, "metadata", "annotations"); found && len(annotations) == 0 {
		unstructured.RemoveNestedField(object.Object, "metadata", "annotations")
	}
	object.MarkModified()
}
