package hubsync

import (
	"context"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/kube"
)

// ReleaseClient reads and writes the Releases of the agent's own cluster, and the records of their sequences.
type ReleaseClient interface {
	// Watch passes every Release, and each change, to handler until ctx is done.
	Watch(ctx context.Context, handler kube.Handler[v1alpha1.Release])
	// Store creates release if it has no UID. Otherwise it sets the spec and annotations, provided that the stored
	// object still has release's UID and generation. On success, release holds the stored object.
	Store(ctx context.Context, release *v1alpha1.Release) error
	// Delete deletes release, unless the stored object has changed.
	Delete(ctx context.Context, release *v1alpha1.Release) error
	// LoadSequences returns the records of the last call of StoreSequences, if any. The caller does not modify them.
	LoadSequences(ctx context.Context) (SequenceRecords, error)
	// StoreSequences replaces the stored records.
	StoreSequences(ctx context.Context, records SequenceRecords) error
}

// apiReleaseClient is the ReleaseClient for a Kubernetes API server.
type apiReleaseClient struct {
	client     client.WithWatch
	configMaps typedcorev1.ConfigMapInterface
	namespace  string
}

func newAPIReleaseClient(config *rest.Config, namespace string) (*apiReleaseClient, error) {
	releaseClient, err := kube.NewStaticClient(config)
	if err != nil {
		return nil, err
	}
	coreClient, err := typedcorev1.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &apiReleaseClient{client: releaseClient, configMaps: coreClient.ConfigMaps(namespace), namespace: namespace}, nil
}

func (c *apiReleaseClient) Watch(ctx context.Context, handler kube.Handler[v1alpha1.Release]) {
	kube.ListAndWatch(ctx, c.client, &v1alpha1.ReleaseList{}, handler, client.InNamespace(c.namespace))
}

func (c *apiReleaseClient) Store(ctx context.Context, release *v1alpha1.Release) error {
	release.Namespace = c.namespace
	if release.UID == "" {
		return c.client.Create(ctx, release)
	}
	// An update would conflict with each status write of the release controller.
	operations := []map[string]any{
		{"op": "test", "path": "/metadata/uid", "value": release.UID},
		{"op": "test", "path": "/metadata/generation", "value": release.Generation},
		{"op": "add", "path": "/metadata/annotations", "value": release.Annotations},
		{"op": "add", "path": "/spec", "value": release.Spec},
	}
	if kube.ClearManagedFields(release) {
		operations = append(operations, map[string]any{"op": "add", "path": "/metadata/managedFields", "value": release.ManagedFields})
	}
	patch, err := json.Marshal(operations)
	if err != nil {
		return fmt.Errorf("encode the patch: %w", err)
	}
	return c.client.Patch(ctx, release, client.RawPatch(types.JSONPatchType, patch))
}

func (c *apiReleaseClient) Delete(ctx context.Context, release *v1alpha1.Release) error {
	return client.IgnoreNotFound(c.client.Delete(ctx, release, client.Preconditions{ResourceVersion: &release.ResourceVersion}))
}
