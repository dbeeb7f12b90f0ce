package release

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"lading.dev/lading/controllers/agent/internal/helm"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/bundle/spec"
)

// releaseIndex caches the Releases of the namespace, with the state that dependency checks and metrics need.
// It is safe for concurrent use.
type releaseIndex struct {
	enqueue func(name string)
	// transfers orders the deletions of one Release after the deploys of those that arrive with it.
	transfers *helm.Transfers
	// listed is closed by markListed, once the index has every Release.
	listed     chan struct{}
	markListed func()

	mutex        sync.Mutex
	releases     map[string]*v1alpha1.Release
	peers        map[string]peer
	metricStates map[string]metricState
	// blockedOn has the dependsOn of each Release whose dependencies are not met.
	blockedOn map[string][]spec.Dependency
	// hasPendingImages is true from the arrival of a spec until its pre-pull has ended, or is known not to run.
	hasPendingImages map[string]bool
}

func newReleaseIndex(enqueue func(name string)) *releaseIndex {
	listed := make(chan struct{})
	return &releaseIndex{
		enqueue:      enqueue,
		transfers:    helm.NewTransfers(),
		listed:       listed,
		markListed:   sync.OnceFunc(func() { close(listed) }),
		releases:     map[string]*v1alpha1.Release{},
		peers:        map[string]peer{},
		metricStates: map[string]metricState{},
		blockedOn:    map[string][]spec.Dependency{},

		hasPendingImages: map[string]bool{},
	}
}

// waitUntilListed returns false if ctx is done before the first list is complete.
func (i *releaseIndex) waitUntilListed(ctx context.Context) bool {
	select {
	case <-i.listed:
		return true
	case <-ctx.Done():
		return false
	}
}

// updateRelease stores a Release from the watch, or deletes it if release is nil.
// It ignores an update that leaves the spec unchanged, and returns false for it.
func (i *releaseIndex) updateRelease(name string, release *v1alpha1.Release) (changed bool) {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	if release == nil {
		delete(i.releases, name)
		delete(i.peers, name)
		delete(i.metricStates, name)
		delete(i.blockedOn, name)
		delete(i.hasPendingImages, name)
		i.transfers.RecordDeletion(name)
		i.enqueueDependents(name)
		return true
	}
	previous := i.releases[name]
	if previous != nil && previous.UID == release.UID && previous.Generation == release.Generation {
		return false
	}
	trimmed := *release
	trimmed.ManagedFields = nil
	trimmed.Annotations = nil
	trimmed.Labels = nil
	if intent := release.Annotations[v1alpha1.IntentAnnotation]; intent != "" {
		trimmed.Annotations = map[string]string{v1alpha1.IntentAnnotation: intent}
		trimmed.Labels = map[string]string{v1alpha1.HubManagedLabel: release.Labels[v1alpha1.HubManagedLabel]}
	}
	i.releases[name] = &trimmed
	i.transfers.RecordArrival(name, release.Generation, isGenerationDeployed(release, release.Status), time.Now())
	i.hasPendingImages[name] = !isGenerationDeployed(release, release.Status)

	// The states and dependencies of the previous generation do not apply to this one.
	entry := i.peers[name]
	entry.states = nil
	entry.dependsOn = nil
	i.peers[name] = entry
	i.metricStates[name] = metricState{}
	return true
}

// getRelease returns nil if the Release does not exist. It returns the same pointer until the spec changes.
func (i *releaseIndex) getRelease(name string) *v1alpha1.Release {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	return i.releases[name]
}

// getPeer returns the entry of release in i.transfers.
func (i *releaseIndex) getPeer(release *v1alpha1.Release) helm.Peer {
	return helm.Peer{Transfers: i.transfers, Name: release.Name, Generation: release.Generation}
}

func (i *releaseIndex) enqueueAll() {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	for name := range i.releases {
		i.enqueue(name)
	}
}

// publishState stores the state of release and enqueues its dependents, unless the index has a newer generation.
func (i *releaseIndex) publishState(release *v1alpha1.Release, entry peer, state metricState) {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	if i.releases[release.Name] != release {
		return
	}
	i.metricStates[release.Name] = state
	if !reflect.DeepEqual(i.peers[release.Name], entry) {
		i.peers[release.Name] = entry
		i.enqueueDependents(release.Name)
	}
}

// checkDependencies returns an error if a dependency of self, the named Release, is not met.
// The Release is then enqueued whenever a Release that it may depend on changes.
func (i *releaseIndex) checkDependencies(name string, self peer) error {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	err := checkDependencies(name, self, i.peers)
	if err == nil {
		delete(i.blockedOn, name)
	} else {
		i.blockedOn[name] = self.dependsOn
	}
	return err
}

// enqueueDependents must be called with the mutex held.
func (i *releaseIndex) enqueueDependents(changedName string) {
	mayMatch := func(dependency spec.Dependency) bool { return dependency.Name == "" || dependency.Name == changedName }
	for name, dependencies := range i.blockedOn {
		if name != changedName && slices.ContainsFunc(dependencies, mayMatch) {
			i.enqueue(name)
		}
	}
}

func (i *releaseIndex) countReleases(matches func(metricState) bool) int {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	count := 0
	for _, state := range i.metricStates {
		if matches(state) {
			count++
		}
	}
	return count
}
