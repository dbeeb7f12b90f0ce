package application

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/parallel"
)

// ErrIntentRequired means that a hub has assigned an application with no intent, and that a member's name needs one.
var ErrIntentRequired = errors.New("the cluster requires a deployment intent for that name, and the application has none; deploy it with a signing key")

// RequiresIntentFunc reports whether name may change only under an intent. release is its Release, or nil.
type RequiresIntentFunc func(ctx context.Context, name string, release *v1alpha1.Release) (bool, error)

// CheckIntents returns an ErrIntentRequired if writes, the expansion of the application name, would let a hub change a
// protected name without an intent. requiresIntent may be nil.
func (t *Tracker) CheckIntents(ctx context.Context, name string, writes []*v1alpha1.Release, requiresIntent RequiresIntentFunc) error {
	t.mutex.Lock()
	parent := t.cluster.releases[name]
	t.mutex.Unlock()
	if requiresIntent == nil || parent == nil || !isHubManaged(parent) || hasIntent(parent) {
		return nil
	}
	return parallel.ForEach(ctx, maxConcurrentWrites, writes, func(ctx context.Context, member *v1alpha1.Release) error {
		isRequired, err := requiresIntent(ctx, member.Name, member)
		if isRequired {
			return fmt.Errorf("member %s: %w", member.Name, ErrIntentRequired)
		}
		return err
	})
}

// ListAdopted returns the names of those of writes, the expansion of an application, that are installed and not its own.
func (t *Tracker) ListAdopted(parent *v1alpha1.Release, writes []*v1alpha1.Release) []string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	var adopted []string
	for _, member := range writes {
		if current := t.cluster.releases[member.Name]; current != nil && !current.Spec.Remove && !isMemberOf(current, parent) {
			adopted = append(adopted, member.Name)
		}
	}
	return adopted
}

func hasIntent(release *v1alpha1.Release) bool {
	return release.Annotations[v1alpha1.IntentAnnotation] != ""
}

// copyIntent makes member need an intent if parent does, so that it stays protected as an orphan.
func copyIntent(parent, member *v1alpha1.Release) {
	if hasIntent(parent) {
		metav1.SetMetaDataAnnotation(&member.ObjectMeta, v1alpha1.IntentAnnotation, parent.Annotations[v1alpha1.IntentAnnotation])
	}
}

// planProtection returns the members and orphans of parent that were written before it had an intent, with that intent.
func (c *cluster) planProtection(parent *v1alpha1.Release) []*v1alpha1.Release {
	var writes []*v1alpha1.Release
	for _, current := range c.members[parent.Name] {
		if hasIntent(parent) && !hasIntent(current) && !current.Spec.Remove {
			member := current.DeepCopy()
			copyIntent(parent, member)
			writes = append(writes, member)
		}
	}
	return writes
}
