package render

import "lading.dev/lading/pkg/manifest"

// The approximate sizes of decoded JSON on the heap, besides the bytes of its strings.
const (
	mapBytes   = 320
	valueBytes = 32
)

// estimateSize returns the memory that the parent needs for o: that of its text, or that of its parsed objects if
// that is more. Aliases and small maps make objects much larger than their text.
func (o *Output) estimateSize() int {
	return max(o.getTextBytes(), o.crds.ObjectBytes+o.objectBytes+estimateSize(o.Chart.Values))
}

func (o *Output) getTextBytes() int {
	textBytes := len(o.Manifest) + len(o.Notes)
	for _, hook := range o.Hooks {
		textBytes += len(hook.Manifest)
	}
	for _, crd := range o.CRDFiles {
		textBytes += len(crd.File.Data)
	}
	return textBytes
}

func estimateObjectsSize(objects []*manifest.Object) int {
	size := 0
	for _, object := range objects {
		size += estimateSize(object.Object)
	}
	return size
}

// estimateSize returns the memory of value, which was decoded from JSON, in bytes.
func estimateSize(value any) int {
	size := valueBytes
	switch value := value.(type) {
	case string:
		size += len(value)
	case []any:
		for _, item := range value {
			size += estimateSize(item)
		}
	case map[string]any:
		size += mapBytes
		for key, child := range value {
			size += len(key) + estimateSize(child)
		}
	}
	return size
}
