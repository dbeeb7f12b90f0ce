package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"reflect"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"lading.dev/lading/pkg/kube"
	"lading.dev/lading/pkg/redact"
)

// acceptMetadataOnly is the Accept header that avoids encoding and decoding a large object.
// A server that does not support PartialObjectMetadata returns the full object.
const acceptMetadataOnly = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"

// Client sends requests as one identity.
type Client struct {
	// ServiceAccount is the impersonated service account in the agent's namespace, or empty for the agent itself.
	ServiceAccount string
	// Core is the typed client, which is cheaper for Secrets, ConfigMaps and Namespaces.
	Core corev1.CoreV1Interface

	// agent is the client that impersonates nobody, which may be this one.
	agent *Client
}

// Get returns the object that ref names, or the list of objects if ref.Name is empty.
func (c *Client) Get(ctx context.Context, ref ResourceRef) (*unstructured.Unstructured, error) {
	return sendRequest(ctx, c.newRequest(http.MethodGet, ref))
}

// GetMetadata is like Get, but the result may contain only the metadata.
func (c *Client) GetMetadata(ctx context.Context, ref ResourceRef) (*unstructured.Unstructured, error) {
	return sendRequest(ctx, c.newRequest(http.MethodGet, ref).SetHeader("Accept", acceptMetadataOnly))
}

// ApplyMode selects the behavior of Apply.
type ApplyMode uint8

// The modes of Apply.
const (
	// ApplyOverwrite creates the object, or takes ownership of the declared fields of the existing one.
	ApplyOverwrite ApplyMode = iota
	// ApplyCreateOnly fails with a conflict if the object exists.
	ApplyCreateOnly
	// ApplyDryRun returns the object that ApplyOverwrite would store.
	ApplyDryRun
	// ApplyMetadataOnly is like ApplyOverwrite, but returns only the metadata.
	ApplyMetadataOnly
)

// Apply writes object with server-side apply, and returns the result.
func (c *Client) Apply(ctx context.Context, ref ResourceRef, object *unstructured.Unstructured, mode ApplyMode) (*unstructured.Unstructured, error) {
	// An apply with an unknown field fails regardless of fieldValidation. Validation would parse the body a second time
	// only to find duplicate keys, which a map cannot have.
	request := c.newRequest(http.MethodPatch, ref).
		SetHeader("Content-Type", string(types.ApplyYAMLPatchType)).
		Param("fieldManager", FieldManager).
		Param("force", "true").
		Param("fieldValidation", metav1.FieldValidationIgnore)
	switch mode {
	case ApplyCreateOnly:
		// The server ignores the resource version on a create, and otherwise compares it with that of the existing
		// object, which is never 1. This makes the existence check atomic and saves a read.
		object.SetResourceVersion("1")
		defer object.SetResourceVersion("")
	case ApplyDryRun:
		request.Param("dryRun", metav1.DryRunAll)
	case ApplyMetadataOnly:
		request.SetHeader("Accept", acceptMetadataOnly)
	}
	return sendJSON(ctx, request, object.Object)
}

// CreateDryRun returns the error that creating object would cause.
func (c *Client) CreateDryRun(ctx context.Context, ref ResourceRef, object *unstructured.Unstructured) error {
	ref.Name = ""
	_, err := sendJSON(ctx, c.newStrictRequest(http.MethodPost, ref).Param("dryRun", metav1.DryRunAll), object.Object)
	return err
}

// Create creates object with a POST. It is for objects that Apply cannot write, such as one with generateName.
func (c *Client) Create(ctx context.Context, ref ResourceRef, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	ref.Name = ""
	return sendJSON(ctx, c.newStrictRequest(http.MethodPost, ref), object.Object)
}

// Patch replaces live with modified, and fails with a conflict unless modified has the latest resource version.
// It sends a JSON patch, which needs only the permission that Apply needs.
func (c *Client) Patch(ctx context.Context, ref ResourceRef, live, modified *unstructured.Unstructured, dryRun bool) (*unstructured.Unstructured, error) {
	var operations []map[string]any
	for key := range live.Object {
		if _, found := modified.Object[key]; !found {
			// Adding first prevents a failure that would hide the conflict, if the field is already removed.
			operations = append(operations, map[string]any{"op": "add", "path": "/" + EscapePointerToken(key), "value": ""})
			operations = append(operations, map[string]any{"op": "remove", "path": "/" + EscapePointerToken(key)})
		}
	}
	for key, value := range modified.Object {
		if key == "metadata" || !reflect.DeepEqual(value, live.Object[key]) {
			operations = append(operations, map[string]any{"op": "add", "path": "/" + EscapePointerToken(key), "value": value})
		}
	}
	request := c.newStrictRequest(http.MethodPatch, ref).SetHeader("Content-Type", string(types.JSONPatchType))
	if dryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}
	return sendJSON(ctx, request, operations)
}

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

// EscapePointerToken returns key as one token of a JSON pointer.
func EscapePointerToken(key string) string { return pointerEscaper.Replace(key) }

// IsAllowed reports whether authorization allows the client to use verb on the object.
func (c *Client) IsAllowed(ctx context.Context, verb string, ref ResourceRef) (bool, error) {
	reviews := ResourceRef{Group: "authorization.k8s.io", Version: "v1", Resource: "selfsubjectaccessreviews"}
	attributes := map[string]any{"verb": verb, "group": ref.Group, "resource": ref.Resource, "namespace": ref.Namespace, "name": ref.Name}
	review, err := sendJSON(ctx, c.newRequest(http.MethodPost, reviews), map[string]any{"spec": map[string]any{"resourceAttributes": attributes}})
	if err != nil {
		return false, err
	}
	isAllowed, _, _ := unstructured.NestedBool(review.Object, "status", "allowed")
	return isAllowed, nil
}

// PatchMetadata applies metadata to the object as a JSON merge patch, in which a nil value removes a field.
func (c *Client) PatchMetadata(ctx context.Context, ref ResourceRef, metadata map[string]any) error {
	request := c.newRequest(http.MethodPatch, ref).SetHeader("Content-Type", string(types.MergePatchType))
	_, err := sendJSON(ctx, request, map[string]any{"metadata": metadata})
	return err
}

// newRequest bypasses the dynamic client, which decodes each response three times and has no per-request Accept header.
func (c *Client) newRequest(method string, ref ResourceRef) *rest.Request {
	prefix := []string{"/apis", ref.Group, ref.Version}
	if ref.Group == "" {
		prefix = []string{"/api", ref.Version}
	}
	request := c.Core.RESTClient().Verb(method).
		AbsPath(prefix...).
		SetHeader("Accept", "application/json").
		NamespaceIfScoped(ref.Namespace, ref.Namespace != "").
		Resource(ref.Resource)
	if ref.Name != "" {
		request.Name(ref.Name)
	}
	return request
}

// newStrictRequest returns a write that, like an apply, fails on an unknown field.
func (c *Client) newStrictRequest(method string, ref ResourceRef) *rest.Request {
	return c.newRequest(method, ref).Param("fieldManager", FieldManager).Param("fieldValidation", metav1.FieldValidationStrict)
}

func sendJSON(ctx context.Context, request *rest.Request, body any) (*unstructured.Unstructured, error) {
	data, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	return sendRequest(ctx, request.Body(data))
}

// getResponseBody sends request. Unlike Result.Raw, it returns the Status in an error response as the error.
func getResponseBody(ctx context.Context, request *rest.Request) ([]byte, error) {
	result := request.Do(ctx)
	data, _ := result.Raw()
	return data, result.Error()
}

func sendRequest(ctx context.Context, request *rest.Request) (*unstructured.Unstructured, error) {
	data, err := getResponseBody(ctx, request)
	if err != nil {
		return nil, err
	}
	object := &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(data, &object.Object); err != nil {
		return nil, redact.Errorf("decode the API server's response: %w", err)
	}
	return object, nil
}

// IsUnreachable reports whether err is a transport error, an idle timeout, or the HTTP status 429, 502, 503 or 504.
func IsUnreachable(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return errors.As(err, new(*url.Error)) || errors.Is(err, kube.ErrIdleTimeout)
	}
	switch status.Status().Code {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return false
}
