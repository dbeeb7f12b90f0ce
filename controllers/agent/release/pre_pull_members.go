package release

import (
	"time"

	"lading.dev/lading/controllers/agent/internal/prepull"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/redact"
)

// errMembersPending means that a member has its images, and that another member of its application may still lack some.
var errMembersPending = redact.Errorf("%w of the other members", prepull.ErrPending)

// checkMembersPulled records that the nodes have the images of the Release. It returns errMembersPending until the same
// holds for the rest of its application, so that a lost connection cannot leave the cluster between two revisions.
func (i *installer) checkMembersPulled(state *releaseState) error {
	isAnyPending := i.index.recordPendingImages(state.release, false)
	// A hold stops the other members before their pre-pull, so the member that is exempt from it does not wait for them.
	if isAnyPending && i.sitePolicy.GetPolicy().GetHold(time.Now()).Message == "" {
		return errMembersPending
	}
	return nil
}

// recordPendingImages stores whether the nodes may lack images of release, and reports whether they may for any listed
// member of its application. It enqueues the members when that ends.
func (i *releaseIndex) recordPendingImages(release *v1alpha1.Release, isPending bool) (isAnyPending bool) {
	if !release.IsListedMember() {
		return false
	}
	i.mutex.Lock()
	defer i.mutex.Unlock()
	wasPending := i.hasPendingImages[release.Name]
	if i.releases[release.Name] == release {
		i.hasPendingImages[release.Name] = isPending
	}
	var others []string
	for name, other := range i.releases {
		if !other.IsListedMember() || other.Spec.Application.Name != release.Spec.Application.Name {
			continue
		}
		if i.hasPendingImages[name] {
			return true
		}
		if name != release.Name {
			others = append(others, name)
		}
	}
	if wasPending {
		for _, name := range others {
			i.enqueue(name)
		}
	}
	return false
}
