// Package backup saves the objects of a hub's environments to a file, and restores them to another API server.
package backup

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"lading.dev/lading/pkg/text"
)

const (
	formatPrefix = "lading.dev/backup/"
	// format identifies the layout of a file. A change that an earlier release would misread needs a new value.
	format = formatPrefix + "v1"
	// MaxFileBytes limits a file. A cluster with 50 bundles takes about 15 KB.
	MaxFileBytes = 1 << 30
)

// File is one JSON document, so a truncated file does not parse.
type File struct {
	Format       string        `json:"format"`
	Created      time.Time     `json:"created"`
	Environments []Environment `json:"environments"`
}

// Environment holds the objects of one namespace. They are unstructured, so a backup keeps the fields of a newer hub.
type Environment struct {
	Namespace string    `json:"namespace"`
	Objects   []*object `json:"objects"`
}

type object = unstructured.Unstructured

// list returns the objects of kind.
func (e *Environment) list(kind string) []*object {
	var objects []*object
	for _, o := range e.Objects {
		if o.GetKind() == kind {
			objects = append(objects, o)
		}
	}
	return objects
}

// Encode returns the content of the file.
func (f *File) Encode() ([]byte, error) {
	content, err := json.Marshal(f)
	if err != nil {
		return nil, err
	}
	if len(content) >= MaxFileBytes {
		return nil, fmt.Errorf("the backup has %d MiB, above the limit of %d MiB; back up each environment separately", len(content)>>20, MaxFileBytes>>20)
	}
	return append(content, '\n'), nil
}

// ReadFile reads and validates the backup at path.
func ReadFile(path string) (*File, error) {
	reader, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	content, err := io.ReadAll(io.LimitReader(reader, MaxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(content) > MaxFileBytes {
		return nil, fmt.Errorf("%s exceeds the limit of %d MiB for a backup", path, MaxFileBytes>>20)
	}
	file, err := parse(content)
	if err != nil {
		return nil, fmt.Errorf("%s is not a valid backup: %w; use an unmodified file from lading backup", path, err)
	}
	return file, nil
}

// IsBackup reports whether the file at path starts as a backup of any version does.
func IsBackup(path string) bool {
	reader, err := os.Open(path)
	if err != nil {
		return false
	}
	defer reader.Close()
	start, _ := io.ReadAll(io.LimitReader(reader, 64))
	return bytes.Contains(start, []byte(formatPrefix))
}

func parse(content []byte) (*File, error) {
	content = text.TrimBOM(content)
	if len(bytes.TrimSpace(content)) == 0 {
		return nil, errors.New("it is empty")
	}
	var file File
	err := json.Unmarshal(content, &file)
	if _, isSyntaxError := errors.AsType[*json.SyntaxError](err); !isSyntaxError && file.Format != format {
		return nil, fmt.Errorf("its format is %q, and this version of lading reads %q", text.Truncate(file.Format, 100), format)
	}
	if err != nil {
		return nil, errors.New(text.Truncate(err.Error(), 200))
	}
	namespaces := map[string]bool{}
	for _, environment := range file.Environments {
		if len(validation.IsDNS1123Label(environment.Namespace)) > 0 || namespaces[environment.Namespace] {
			return nil, fmt.Errorf("the namespace %q is invalid or repeated", environment.Namespace)
		}
		namespaces[environment.Namespace] = true
		if err := environment.validate(); err != nil {
			return nil, fmt.Errorf("namespace %s: %w", environment.Namespace, err)
		}
	}
	return &file, nil
}

// validate accepts only objects that a backup selects, so a restore writes nothing else.
func (e *Environment) validate() error {
	seen := map[string]bool{}
	for i, o := range e.Objects {
		if o == nil {
			return fmt.Errorf("object %d is null", i)
		}
		id := o.GetKind() + " " + o.GetName()
		selection := findSelection(o)
		if selection == nil || o.GetName() == "" || o.GetNamespace() != e.Namespace {
			return fmt.Errorf("%s (%s) is not an object of this environment", id, o.GetAPIVersion())
		}
		if seen[id] {
			return fmt.Errorf("%s is repeated", id)
		}
		seen[id] = true
		typed, err := getScheme().New(selection.kind)
		if err == nil {
			err = convert(o, typed)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", id, err)
		}
	}
	return nil
}

// convert decodes o into typed, and ignores unknown fields.
func convert(o *object, typed runtime.Object) error {
	content, err := json.Marshal(o.Object)
	if err != nil {
		return err
	}
	return json.Unmarshal(content, typed)
}
