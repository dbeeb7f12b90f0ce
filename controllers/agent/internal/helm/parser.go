package helm

import (
	"crypto/sha256"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"lading.dev/lading/controllers/agent/internal/apply"
	"lading.dev/lading/pkg/redact"
	"lading.dev/lading/pkg/render"
)

// Declared is one object of a manifest, ready for server-side apply.
type Declared struct {
	*unstructured.Unstructured
	// Hash is the hash of the object's YAML document.
	Hash [16]byte
}

// parser caches parsed documents, since two revisions share most of theirs.
// It returns the same objects for the same text.
type parser struct {
	parsed map[string][]Declared
	// converted is that of the latest render, or nil.
	converted render.ConvertedDocuments
}

func newParser() *parser { return &parser{parsed: map[string][]Declared{}} }

func (p *parser) parse(text string) ([]Declared, error) {
	var all []Declared
	for rest := strings.TrimPrefix(text, "---\n"); rest != ""; {
		document := rest
		// The line break belongs to the document, whose last value may be a block of text.
		if end := strings.Index(rest, "\n---\n"); end >= 0 {
			document = rest[:end+1]
		}
		rest = strings.TrimPrefix(rest[len(document):], "---\n")
		if _, known := p.parsed[document]; !known {
			objects, err := p.parseDocument(document)
			if err != nil {
				return nil, err
			}
			p.parsed[document] = objects
		}
		all = append(all, p.parsed[document]...)
	}
	return all, nil
}

func (p *parser) parseDocument(document string) ([]Declared, error) {
	objects, err := p.converted.ParseObjects(document)
	if err != nil {
		return nil, err
	}
	hash := sha256.Sum256([]byte(document))
	declared := make([]Declared, len(objects))
	for i, object := range objects {
		if object.GetName() == "" && object.GetGenerateName() == "" {
			return nil, redact.Errorf("%s: a %s has no metadata.name", object.File, object.GetKind())
		}
		apply.Normalize(&object.Unstructured)
		declared[i] = Declared{Unstructured: &unstructured.Unstructured{Object: object.Object}, Hash: [16]byte(hash[:16])}
	}
	return declared, nil
}
