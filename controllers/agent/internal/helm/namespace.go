package helm

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/controllers/agent/internal/cluster"
	"lading.dev/lading/controllers/agent/internal/helm/storage"
	"lading.dev/lading/pkg/redact"
)

// creatorAnnotation names the release that created a namespace. Only that release may delete it.
const creatorAnnotation = "lading.dev/created-by"

func newNamespaceRef(name string) cluster.ResourceRef {
	return cluster.ResourceRef{Kind: cluster.KindNamespace.Kind, Name: name, Version: "v1", Resource: "namespaces"}
}

// createNamespace returns false if the namespace exists.
func (r *Release) createNamespace(ctx context.Context, name string) (isCreated bool, err error) {
	namespace := &corev1.Namespace{Name: name, Annotations: map[string]string{creatorAnnotation: r.formatOwner()}}
	_, err = r.Client.Core.Namespaces().Create(ctx, namespace, metav1.CreateOptions{})
	if client.IgnoreAlreadyExists(err) != nil {
		return false, redact.Errorf("create the namespace %s: %w", name, err)
	}
	return err == nil, nil
}

// EnsureNamespace creates the namespace for this release, unless it exists.
func (r *Release) EnsureNamespace(ctx context.Context, name string) error {
	_, err := r.createNamespace(ctx, name)
	return err
}

func isNamespaceTerminating(err error) bool {
	return apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

func (op *operation) waitForNamespaceDeletion(ctx context.Context, name string) error {
	resource := newNamespaceRef(name)
	live, err := op.readObject(ctx, resource)
	if err != nil || live == nil || live.GetDeletionTimestamp() == nil {
		return err
	}
	return op.waitForDeletion(ctx, resource, live, op.getTimeout())
}

func (r *Release) hasNamespaceMetadata() bool {
	return slices.ContainsFunc(r.History.ListActive(), func(revision *storage.Record) bool {
		return len(revision.Metadata.Options.NamespaceLabels)+len(revision.Metadata.Options.NamespaceAnnotations) > 0
	})
}

// setNamespaceMetadata applies with a field manager per release, which removes the keys that the release drops and keeps those of others.
func (r *Release) setNamespaceMetadata(ctx context.Context, labels, annotations map[string]string) error {
	namespace := applycorev1.Namespace(r.Namespace).WithLabels(labels).WithAnnotations(annotations)
	if _, err := r.Client.Core.Namespaces().Apply(ctx, namespace, metav1.ApplyOptions{FieldManager: "lading-" + r.Name, Force: true}); err != nil {
		return redact.Errorf("set the labels and annotations of the namespace %s: %w", r.Namespace, err)
	}
	return nil
}

// deleteNamespaces deletes the namespaces that the release created and declares or is stored in.
// results are those of pruning the release's objects.
func (op *operation) deleteNamespaces(ctx context.Context, results []pruneResult) error {
	var names []string
	isInUse := map[string]bool{}
	for _, result := range results {
		contentOf := result.entry.Namespace
		if result.entry.GroupKind() == cluster.KindNamespace {
			contentOf = result.entry.Name
			names = append(names, result.entry.Name)
		}
		hasOtherOwner := result.live != nil && !slices.Contains([]cluster.Owner{{}, op.Owner}, cluster.GetOwner(result.live))
		isInUse[contentOf] = isInUse[contentOf] || hasOtherOwner || result.decision == decisionTransfer
	}
	policy := deletionPolicy{cause: causeNamespaceRemoval, owner: op.Owner, options: op.Metadata.Options}
	// The release's own namespace is last, since it contains the records.
	names = slices.DeleteFunc(names, func(name string) bool { return name == op.Namespace })
	for _, name := range append(names, op.Namespace) {
		resource := newNamespaceRef(name)
		candidate := deletionCandidate{entry: inventoryEntry{Entry: storage.Entry{ObjectRef: resource.ObjectRef}}, isInUse: isInUse[name]}
		others, err := op.Client.Core.Secrets(name).List(ctx, metav1.ListOptions{LabelSelector: "owner=helm,name!=" + op.Name, Limit: 1})
		if err != nil {
			return redact.Errorf("list the Helm releases in the namespace %s: %w", name, err)
		}
		candidate.isInUse = candidate.isInUse || len(others.Items) > 0
		if _, _, err := op.deleteObject(ctx, policy, resource, candidate); err != nil {
			return err
		}
	}
	return nil
}
