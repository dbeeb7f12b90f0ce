package gc

import (
	"strings"

	"github.com/opencontainers/go-digest"

	"lading.dev/lading/artifacts/format"
)

// The intents of a hub are its history, so gc never removes them. They keep no bundle: the hub's objects name every
// digest that a current intent allows, and an old intent must not keep its digest forever.

// excludeTaggedIntents deletes from r.bundles the intents that have a format.ChainTag, which saves a download of each.
func (r *Repository) excludeTaggedIntents() {
	for artifact, tag := range r.userTags {
		if strings.HasPrefix(tag, format.ChainTagPrefix) {
			delete(r.bundles, artifact)
		}
	}
}

// excludeIntentLocked deletes artifact from r.bundles and returns true if root, which may be nil, is a hub's intent.
// A copy has no format.ChainTag, and neither has one of two intents that were signed concurrently.
func (r *Repository) excludeIntentLocked(artifact digest.Digest, root format.Root) bool {
	manifest, isIntent := root.(*format.IntentManifest)
	if !isIntent || manifest.Intent.Index == 0 {
		return false
	}
	delete(r.bundles, artifact)
	return true
}
