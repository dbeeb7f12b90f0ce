package registry_test

import (
	"fmt"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"

	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/test/testenv"
)

func TestNewBatch_ListsEveryPageWithoutALinkHeader(t *testing.T) {
	t.Parallel()
	server := testenv.StartReferrersRegistry(t)
	client, err := registry.NewClient(registry.Options{})
	testenv.Must(t, err)
	repo, err := client.Repository(server.Host + "/shop")
	testenv.Must(t, err)
	index := []byte(`{"schemaVersion": 2, "manifests": []}`)
	descriptor := content.NewDescriptorFromBytes(ocispec.MediaTypeImageIndex, index)
	var tags []string
	// The first count fills the last page exactly.
	for _, tagCount := range []int{1000, 1001} {
		for len(tags) < tagCount {
			tag := fmt.Sprintf("tag-%04d", len(tags))
			testenv.Must(t, registry.PushManifest(t.Context(), repo, descriptor, index, tag))
			tags = append(tags, tag)
		}
		server.ResetRequests()
		batch := client.NewBatch(t.Context(), repo, "")
		for _, tag := range tags {
			if !batch.HasTag(tag) {
				t.Fatalf("the batch lacks %s of %d tags", tag, tagCount)
			}
		}
		if actual := len(server.Requests()); actual != 2 {
			t.Errorf("listing %d tags took %d requests, expected 2", tagCount, actual)
		}
	}
}
