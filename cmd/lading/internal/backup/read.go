package backup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/cmd/lading/internal/enroll"
	"lading.dev/lading/controllers/hub"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/issuer"
	"lading.dev/lading/pkg/kube"
)

const (
	kindAssignment     = "Assignment"
	kindBundle         = "Bundle"
	kindCluster        = "Cluster"
	kindClusterGroup   = "ClusterGroup"
	kindConfigMap      = "ConfigMap"
	kindReport         = "Report"
	kindRole           = "Role"
	kindRoleBinding    = "RoleBinding"
	kindSecret         = "Secret"
	kindServiceAccount = "ServiceAccount"

	pageSize = 500
)

var getScheme = sync.OnceValue(kube.NewScheme)

// selection is a set of objects that a backup has: those of kind with label, or with name, or else all.
type selection struct {
	kind        schema.GroupVersionKind
	label, name string
}

// selections are read in order. Bundles come after Assignments, so a Bundle records the rollback of any entry in a backup.
var selections = []selection{
	{kind: v1alpha1.GroupVersion.WithKind(kindCluster)},
	{kind: v1alpha1.GroupVersion.WithKind(kindClusterGroup)},
	{kind: v1alpha1.GroupVersion.WithKind(kindReport)},
	{kind: v1alpha1.GroupVersion.WithKind(kindAssignment)},
	{kind: v1alpha1.GroupVersion.WithKind(kindBundle)},
	{kind: corev1.SchemeGroupVersion.WithKind(kindConfigMap), label: enroll.TokenLabel},
	{kind: corev1.SchemeGroupVersion.WithKind(kindSecret), name: issuer.Name},
	{kind: corev1.SchemeGroupVersion.WithKind(kindSecret), label: enroll.ClusterLabel},
	{kind: corev1.SchemeGroupVersion.WithKind(kindConfigMap), label: enroll.ClusterLabel},
	{kind: corev1.SchemeGroupVersion.WithKind(kindServiceAccount), label: enroll.ClusterLabel},
	{kind: rbacv1.SchemeGroupVersion.WithKind(kindRole), label: enroll.ClusterLabel},
	{kind: rbacv1.SchemeGroupVersion.WithKind(kindRoleBinding), label: enroll.ClusterLabel},
}

// findSelection returns the selection that contains o, or nil.
func findSelection(o *object) *selection {
	for i, s := range selections {
		if s.kind == o.GroupVersionKind() && (s.label == "" || o.GetLabels()[s.label] != "") && (s.name == "" || s.name == o.GetName()) {
			return &selections[i]
		}
	}
	return nil
}

// list returns the selected objects in namespace, or in every namespace for "".
func (s selection) list(ctx context.Context, c client.Reader, namespace string) ([]*object, error) {
	options := []client.ListOption{client.InNamespace(namespace), client.Limit(pageSize)}
	if s.label != "" {
		options = append(options, client.HasLabels{s.label})
	}
	if s.name != "" {
		options = append(options, client.MatchingFields{metav1.ObjectNameField: s.name})
	}
	var objects []*object
	for token := ""; ; {
		page := &unstructured.UnstructuredList{}
		page.SetGroupVersionKind(s.kind.GroupVersion().WithKind(s.kind.Kind + "List"))
		if err := c.List(ctx, page, append(options, client.Continue(token))...); err != nil {
			return nil, kube.ClassifyError(err)
		}
		for i := range page.Items {
			// Another tool may use the label with an empty value.
			if findSelection(&page.Items[i]) != nil {
				objects = append(objects, &page.Items[i])
			}
		}
		token = page.GetContinue()
		if token == "" {
			return objects, nil
		}
	}
}

// readEnvironments returns the selected objects of namespace, or of every namespace for "", sorted by namespace.
func readEnvironments(ctx context.Context, c client.Reader, namespace string) ([]Environment, error) {
	objectsByNamespace := map[string][]*object{}
	for _, s := range selections {
		objects, err := s.list(ctx, c, namespace)
		if apierrors.IsForbidden(err) && namespace == "" {
			return nil, fmt.Errorf("%w: %w", ErrAllNamespaces, err)
		}
		if err != nil {
			return nil, err
		}
		for _, o := range objects {
			objectsByNamespace[o.GetNamespace()] = append(objectsByNamespace[o.GetNamespace()], o)
		}
	}
	var environments []Environment
	for _, name := range slices.Sorted(maps.Keys(objectsByNamespace)) {
		environments = append(environments, Environment{Namespace: name, Objects: objectsByNamespace[name]})
	}
	return environments, nil
}

// The errors of Create.
var (
	ErrAllNamespaces = errors.New("this account cannot read every namespace")
	ErrEmptyHub      = errors.New("there is no Bundle, Cluster or ClusterGroup to back up")
)

// Create returns a backup of namespace, or of every environment for "". It refuses an empty or half restored hub, whose
// backup could replace the only good one.
func Create(ctx context.Context, c client.Reader, namespace string) (*File, error) {
	file := &File{Format: format, Created: time.Now().UTC().Truncate(time.Second)}
	var err error
	file.Environments, err = readEnvironments(ctx, c, namespace)
	if err != nil {
		return nil, err
	}
	isEmpty := true
	for _, environment := range file.Environments {
		if environment.isRestoring() {
			return nil, fmt.Errorf("a restore of namespace %s has not finished; run lading restore again", environment.Namespace)
		}
		summary := environment.Summarize()
		isEmpty = isEmpty && summary.Bundles+summary.Clusters+len(environment.list(kindClusterGroup)) == 0
		for _, o := range environment.Objects {
			removeServerState(o)
		}
	}
	if isEmpty {
		return nil, ErrEmptyHub
	}
	return file, nil
}

func (e *Environment) isRestoring() bool {
	return slices.ContainsFunc(e.list(kindClusterGroup), func(o *object) bool { return o.GetName() == hub.RestoreGroupName })
}

// removeServerState removes from o what is valid only on the API server that it was read from, and any token.
func removeServerState(o *object) {
	// The garbage collector would delete an object whose owner has another UID.
	for _, field := range []string{"resourceVersion", "managedFields", "ownerReferences", "finalizers", "deletionTimestamp", "deletionGracePeriodSeconds", "generateName"} {
		unstructured.RemoveNestedField(o.Object, "metadata", field)
	}
	if o.GetKind() == kindSecret && o.GetName() != issuer.Name {
		delete(o.Object, "data")
		o.Object["type"] = string(corev1.SecretTypeOpaque)
		unstructured.RemoveNestedField(o.Object, "metadata", "annotations", corev1.ServiceAccountUIDKey)
	}
}

// Summary describes the backup of one environment.
type Summary struct {
	Namespace string `json:"namespace"`
	Bundles   int    `json:"bundles"`
	Clusters  int    `json:"clusters"`
	// Unrecoverable lists the clusters with a token that the issuer cannot replace, which a restored hub rejects.
	Unrecoverable []string `json:"unrecoverable,omitempty"`
}

// Summarize returns the Summary of e.
func (e *Environment) Summarize() Summary {
	summary := Summary{Namespace: e.Namespace, Bundles: len(e.list(kindBundle)), Clusters: len(e.list(kindCluster))}
	hasKey := map[string]bool{}
	for _, configMap := range e.list(kindConfigMap) {
		hasKey[configMap.GetName()] = true
	}
	isRecoverable := map[string]bool{}
	for _, secret := range e.list(kindSecret) {
		if cluster := secret.GetLabels()[enroll.ClusterLabel]; cluster != "" {
			isCertificate := secret.GetAnnotations()[enroll.UserAnnotation] != ""
			isRecoverable[cluster] = isRecoverable[cluster] || isCertificate || hasKey[secret.GetName()]
		}
	}
	for _, cluster := range slices.Sorted(maps.Keys(isRecoverable)) {
		if !isRecoverable[cluster] {
			summary.Unrecoverable = append(summary.Unrecoverable, cluster)
		}
	}
	return summary
}
