package application

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/kube"
)

// summaryDebounce is how long the changes of members are collected before their application is reconciled.
const summaryDebounce = 200 * time.Millisecond

// Tracker caches the Releases of one namespace with their status. It is safe for concurrent use.
type Tracker struct {
	enqueue func(name string)

	mutex   sync.Mutex
	cluster cluster
	// held has the members that wait for an expansion to end, by application.
	held map[string]sets.Set[string]
	// debounced has the applications that are about to be enqueued.
	debounced sets.Set[string]
}

// NewTracker returns an empty Tracker. enqueue requests a reconcile of the named Release, and must not block.
func NewTracker(enqueue func(name string)) *Tracker {
	return &Tracker{
		enqueue: enqueue,
		cluster: cluster{
			releases: map[string]*v1alpha1.Release{},
			members:  map[string]map[string]*v1alpha1.Release{},
			claims:   map[string]claim{},
		},
		held:      map[string]sets.Set[string]{},
		debounced: sets.New[string](),
	}
}

// Update stores a Release from the watch, or deletes it if release is nil, and enqueues the Releases that wait for it.
func (t *Tracker) Update(name string, release *v1alpha1.Release) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	c := &t.cluster
	previous := c.releases[name]
	if previous != nil && previous.Spec.Application != nil {
		application := previous.Spec.Application.Name
		delete(c.members[application], name)
		if len(c.members[application]) == 0 {
			delete(c.members, application)
		}
		t.enqueueDebounced(application)
	}
	for member := range t.held[name] {
		t.enqueue(member)
	}
	delete(t.held, name)
	if release == nil {
		delete(c.releases, name)
		delete(c.claims, name)
		return
	}
	if previous != nil && hasIntent(previous) != hasIntent(release) {
		// An annotation does not change the generation.
		t.enqueueDebounced(name)
	}
	trimmed := *release
	// An update of this copy then either clears the stored managedFields, or leaves them as they are.
	if !kube.ClearManagedFields(&trimmed) {
		trimmed.ManagedFields = nil
	}
	c.releases[name] = &trimmed
	if membership := release.Spec.Application; membership != nil {
		if c.members[membership.Name] == nil {
			c.members[membership.Name] = map[string]*v1alpha1.Release{}
		}
		c.members[membership.Name][name] = &trimmed
		t.enqueueDebounced(membership.Name)
		if previous != nil && isLastToAdvance(previous, release, c.members[membership.Name]) {
			t.enqueue(membership.Name)
		}
	}
}

// isLastToAdvance reports whether the update from previous to current made all members applied, or all healthy.
// Then there are no further changes to collect.
func isLastToAdvance(previous, current *v1alpha1.Release, members map[string]*v1alpha1.Release) bool {
	isUnhealthy := func(member *v1alpha1.Release) bool {
		state := member.ReportState()
		return !state.IsHealthy()
	}
	isLast := func(isPending func(*v1alpha1.Release) bool) bool {
		if !isPending(previous) || isPending(current) {
			return false
		}
		for _, member := range members {
			if member.IsListedMember() && isPending(member) {
				return false
			}
		}
		return true
	}
	return isLast(isUnapplied) || isLast(isUnhealthy)
}

// enqueueDebounced must be called with the mutex held.
func (t *Tracker) enqueueDebounced(application string) {
	if t.debounced.Has(application) {
		return
	}
	t.debounced.Insert(application)
	time.AfterFunc(summaryDebounce, func() {
		t.mutex.Lock()
		defer t.mutex.Unlock()
		t.debounced.Delete(application)
		t.enqueue(application)
	})
}

// HoldMember reports whether release was written by an expansion that has not ended, and if so enqueues it later.
// A member must not deploy before then: a dependency would still be ready on its previous revision, and a member that
// takes over one of its objects would be unknown. The watch delivers the application's status after all those writes.
func (t *Tracker) HoldMember(release *v1alpha1.Release) bool {
	if !release.IsListedMember() {
		return false
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	membership := release.Spec.Application
	parent := t.cluster.releases[membership.Name]
	if parent == nil || parent.Spec.Remove || parent.Generation != membership.Generation || isExpanded(parent) {
		return false
	}
	if t.held[parent.Name] == nil {
		t.held[parent.Name] = sets.New[string]()
	}
	t.held[parent.Name].Insert(release.Name)
	return true
}

// GetIndexDigest returns the digest of the newest index that should list member. An unchanged member is not written,
// so its own spec may name an index that gc has deleted, or whose signer is no longer trusted.
func (t *Tracker) GetIndexDigest(member *v1alpha1.Release) string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	parent := t.cluster.releases[member.Spec.Application.Name]
	if !member.IsListedMember() || parent == nil || parent.Status.Application == nil {
		return member.Spec.Application.Digest
	}
	return parent.Status.Application.Digest
}

// HasMembers reports whether any Release is a member or an orphan of application.
func (t *Tracker) HasMembers(application string) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return len(t.cluster.members[application]) > 0
}

// MayInherit reports whether the Release heir may take the objects and the Helm release of the Release owner.
func (t *Tracker) MayInherit(heir, owner string) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.cluster.mayInherit(heir, owner)
}

// RecordClaim keeps other applications from uninstalling the members of index, the artifact of parent. It returns
// those that this cluster has yet to deploy.
func (t *Tracker) RecordClaim(parent *v1alpha1.Release, index *Index) []format.Member {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.cluster.claims[parent.Name].generation <= parent.Generation {
		t.cluster.claims[parent.Name] = claim{generation: parent.Generation, targeted: index.targeted}
	}
	return slices.DeleteFunc(slices.Clone(index.Members), func(member format.Member) bool {
		digest := index.targeted[member.Name]
		current := t.cluster.releases[member.Name]
		return digest == "" || (current != nil && current.Status.AppliedDigest == digest)
	})
}

// PlanExpansion returns the Releases to store so that the members of parent are those of index, or an ErrConflict or
// ErrBusy. expanded is the status of the previous expansion, or nil. If index is nil, every member becomes an orphan.
func (t *Tracker) PlanExpansion(parent *v1alpha1.Release, expanded *v1alpha1.ApplicationStatus, index *Index) ([]*v1alpha1.Release, error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	// Unlike parent, the cached object has its labels.
	cached := t.cluster.releases[parent.Name]
	if cached == nil || cached.UID != parent.UID || cached.Generation != parent.Generation {
		return nil, newChangedError(parent.Name)
	}
	if index == nil {
		return t.cluster.planOrphans(cached, expanded, nil), nil
	}
	return t.cluster.planExpansion(cached, expanded, index)
}

// Summarize returns the state of the members of parent, which is being removed or whose last expansion is expanded.
// It plans no write if parent is outdated.
func (t *Tracker) Summarize(parent *v1alpha1.Release, expanded *v1alpha1.ApplicationStatus) *Summary {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	summary := t.cluster.summarize(parent, expanded)
	cached := t.cluster.releases[parent.Name]
	switch {
	case cached == nil || cached.Generation != parent.Generation:
		summary.Writes = nil
	case len(summary.Writes) == 0:
		summary.Writes = t.cluster.planProtection(cached)
	}
	return summary
}

// hasObserved reports whether the watch has delivered each of stored, or a later version.
func (t *Tracker) hasObserved(stored []*v1alpha1.Release) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return !slices.ContainsFunc(stored, func(release *v1alpha1.Release) bool {
		cached := t.cluster.releases[release.Name]
		if cached == nil {
			// A removal is deleted when it is complete.
			return !release.Spec.Remove
		}
		return cached.UID != release.UID || cached.Generation < release.Generation
	})
}
