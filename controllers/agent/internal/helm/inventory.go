package helm

import (
	"cmp"
	"slices"

	"helm.sh/helm/v4/pkg/release/common"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/utils/ptr"

	"lading.dev/lading/controllers/agent/internal/cluster"
	"lading.dev/lading/controllers/agent/internal/helm/storage"
)

// The API server's rule for generateName: a prefix of at most 58 characters, and 5 random ones.
const (
	maxGeneratedPrefixLength = 58
	generatedSuffixLength    = 5
)

// inventoryEntry is a stored entry, with what the history says about it.
type inventoryEntry struct {
	storage.Entry
	// isInstalled means that a revision that succeeded declares the object.
	isInstalled bool
	// isGuarded means that only a change of cluster facts separates the new revision from one that declares the object.
	isGuarded bool
}

// inventory is every object that a release may have created or adopted, including those of failed revisions.
type inventory struct {
	// refs are the keys of entries, in install order.
	refs    []cluster.ObjectRef
	entries map[cluster.ObjectRef]inventoryEntry
}

// buildInventory returns the inventory of history, for a deploy of desired. It does no I/O.
func buildInventory(history storage.History, desired storage.Metadata, discovery *cluster.DiscoveryCache, parser *parser) inventory {
	result := inventory{entries: map[cluster.ObjectRef]inventoryEntry{}}
	for _, record := range history.ListActive() {
		add := func(entry storage.Entry, isDeclared bool) {
			// The scope of a kind is unknown while it is not served.
			if resource, err := resolveAnyVersion(discovery, entry.ObjectRef); err == nil {
				entry.ObjectRef = resource.ObjectRef
			}
			// A retry of the same inputs continues the attempt, so it may undo what that attempt created.
			entry.IsNew = entry.IsNew && isDeclared && record.Authenticated && record.Metadata.InputsHash == desired.InputsHash
			result.addEntry(inventoryEntry{
				Entry:       entry,
				isInstalled: isDeclared && record.WasInstalled(),
				isGuarded:   isDeclared && isFactsChange(record.Metadata, desired),
			})
		}
		for _, entry := range record.Metadata.StaleObjects {
			add(entry, false)
		}
		for _, entry := range listDeclaredEntries(record, parser) {
			add(entry, true)
		}
	}
	return result
}

// listDeclaredEntries returns the entries of the objects that record declares.
func listDeclaredEntries(record *storage.Record, parser *parser) []storage.Entry {
	entries := record.Metadata.Objects
	if record.Authenticated && len(entries) > 0 {
		return entries
	}
	entries = slices.Clone(entries)
	// A corrupt manifest lists no objects, and must not block later revisions.
	objects, _ := parser.parse(record.Manifest)
	for _, object := range objects {
		if object.GetName() != "" {
			ref := cluster.GuessResourceRef(object.Unstructured, record.Namespace).ObjectRef
			entries = append(entries, storage.Entry{ObjectRef: ref, IsUnlabeled: !record.Authenticated})
		}
	}
	return entries
}

// addEntry merges entry, which is of a later revision, with the existing entry of its object.
func (i *inventory) addEntry(entry inventoryEntry) {
	previous, found := i.entries[entry.ObjectRef]
	if !found {
		i.refs = append(i.refs, entry.ObjectRef)
	}
	if entry.UID == "" {
		entry.UID = previous.UID
		entry.IsUnlabeled = entry.IsUnlabeled || previous.IsUnlabeled
	}
	entry.isInstalled = entry.isInstalled || previous.isInstalled
	entry.isGuarded = entry.isGuarded || previous.isGuarded
	i.entries[entry.ObjectRef] = entry
}

// listEntries returns the entries in install order.
func (i *inventory) listEntries() []inventoryEntry {
	entries := make([]inventoryEntry, len(i.refs))
	for index, ref := range i.refs {
		entries[index] = i.entries[ref]
	}
	return entries
}

// listStale returns the entries that are neither among declared nor among the CRDs crdNames.
func (i *inventory) listStale(declared []*Object, crdNames []string) []inventoryEntry {
	isDeclared := map[cluster.ObjectRef]bool{}
	for _, name := range crdNames {
		isDeclared[newCRDRef(name)] = true
	}
	isRegenerated := map[cluster.ObjectRef]bool{}
	for _, object := range declared {
		ref := object.Resource.ObjectRef
		isDeclared[ref] = true
		if object.notServedErr != nil {
			// The kind may turn out to be cluster-scoped.
			isDeclared[cluster.ObjectRef{Group: ref.Group, Kind: ref.Kind, Name: ref.Name}] = true
		}
		if object.hasGeneratedName {
			ref.Name = object.GetGenerateName()
			isRegenerated[ref] = true
		}
	}
	var stale []inventoryEntry
	for _, entry := range i.listEntries() {
		prefixRef := entry.ObjectRef
		prefixRef.Name = entry.GenerateName
		// Every revision replaces such an object, whatever the facts are.
		entry.isGuarded = entry.isGuarded && !isRegenerated[prefixRef]
		if !isDeclared[entry.ObjectRef] {
			stale = append(stale, entry)
		}
	}
	return stale
}

// isFactsChange reports whether desired differs from previous in the cluster facts, with no new digest and no redeploy,
// and the bundle does not set pruneOnFactsChange. If previous has no fingerprint, any change of the inputs counts.
func isFactsChange(previous, desired storage.Metadata) bool {
	isSameRevision := previous.Digest == desired.Digest && previous.Redeploy == desired.Redeploy
	hasSameFacts := previous.InputsHash == desired.InputsHash || (previous.Fingerprint != "" && previous.Fingerprint == desired.Fingerprint)
	isAllowed := ptr.Deref(cmp.Or(desired.Options.PruneOnFactsChange, previous.Options.PruneOnFactsChange), false)
	return isSameRevision && !hasSameFacts && !isAllowed
}

// assignName gives an object with metadata.generateName the name name, or a new one if name is empty.
// With a name that the API server chooses, a crash before the response is recorded would leak the object.
func assignName(object Declared, name string) Declared {
	if name == "" {
		prefix := object.GetGenerateName()
		name = prefix[:min(len(prefix), maxGeneratedPrefixLength)] + rand.String(generatedSuffixLength)
	}
	// The parser returns the same object for equal documents.
	object.Unstructured = object.DeepCopy()
	object.SetName(name)
	return object
}

// listGeneratedNames returns the generated names of a revision's objects, in the order of its manifest.
func listGeneratedNames(metadata storage.Metadata) []string {
	var names []string
	for _, entry := range metadata.Objects {
		if entry.GenerateName != "" && !entry.IsHook {
			names = append(names, entry.Name)
		}
	}
	return names
}

func resolveAnyVersion(discovery *cluster.DiscoveryCache, ref cluster.ObjectRef) (cluster.ResourceRef, error) {
	return discovery.ResolveKind(ref.GroupKind().WithVersion(""), ref.Namespace, ref.Name)
}

func isUninstalled(record *storage.Record) bool { return record.HasStatus(common.StatusUninstalled) }
