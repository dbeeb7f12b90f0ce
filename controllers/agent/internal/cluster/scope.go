package cluster

import (
	"context"
	"io"
	"net/http"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	kubejson "sigs.k8s.io/json"
)

// scope is the identity and the set of objects of one watch. Subscriptions with equal scopes share a stream.
type scope struct {
	client                       *Client
	resource                     schema.GroupVersionResource
	namespace                    string
	labelSelector, fieldSelector string
}

// newNameScope returns the scope that selects only the object that ref names.
func newNameScope(client *Client, ref ResourceRef) scope {
	selector := fields.OneTermEqualSelector("metadata.name", ref.Name).String()
	return scope{client: client, resource: ref.groupVersionResource(), namespace: ref.Namespace, fieldSelector: selector}
}

func (s scope) listObjects(ctx context.Context, options metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	data, err := getResponseBody(ctx, s.newRequest(options))
	if err != nil {
		return nil, err
	}
	list := &unstructured.UnstructuredList{}
	return list, list.UnmarshalJSON(data)
}

func (s scope) watchObjects(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.Watch = true
	body, err := s.newRequest(options).Stream(ctx)
	if err != nil {
		return nil, err
	}
	decoder := &eventDecoder{body: body, events: kubejson.NewDecoderCaseSensitivePreserveInts(body)}
	reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
	return watch.NewStreamWatcherWithLogger(logr.Discard(), decoder, reporter), nil
}

func (s scope) newRequest(options metav1.ListOptions) *rest.Request {
	options.LabelSelector = s.labelSelector
	options.FieldSelector = s.fieldSelector
	ref := ResourceRef{Group: s.resource.Group, Version: s.resource.Version, Resource: s.resource.Resource, Namespace: s.namespace}
	return s.client.newRequest(http.MethodGet, ref).VersionedParams(&options, scheme.ParameterCodec)
}

// eventDecoder implements watch.Decoder. It decodes each event once; client-go's decoder makes several passes.
type eventDecoder struct {
	body   io.Closer
	events kubejson.Decoder
}

func (d *eventDecoder) Decode() (watch.EventType, runtime.Object, error) {
	var event struct {
		Type   watch.EventType `json:"type"`
		Object map[string]any  `json:"object"`
	}
	err := d.events.Decode(&event)
	return event.Type, &unstructured.Unstructured{Object: event.Object}, err
}

func (d *eventDecoder) Close() { _ = d.body.Close() }
