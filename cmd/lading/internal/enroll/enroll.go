// Package enroll adds clusters to a hub, and issues and revokes their agents' credentials. A credential can only read
// one Assignment and update the status of one Report.
package enroll

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/pkg/api/v1alpha1"
	ladingclient "lading.dev/lading/pkg/client"
	"lading.dev/lading/pkg/issuer"
	"lading.dev/lading/pkg/kube"
)

// ClusterLabel holds the cluster's name on its ServiceAccount, Role and RoleBinding, and on its credentials' Secrets and ConfigMaps.
const ClusterLabel = "lading.dev/cluster"

// Hub is the namespace that clusters are enrolled in, with the client of an administrator or of the issuer.
type Hub struct {
	Client    client.Client
	Namespace string
}

// ValidateClusterName returns an error if name is not a valid Cluster name.
func ValidateClusterName(name string) error {
	if len(name) > validation.LabelValueMaxLength || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("%q is not a valid cluster name; use up to 63 lower-case letters, digits, '-' and '.'", name)
	}
	return nil
}

func (h Hub) newKey(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: h.Namespace, Name: name}
}

func (h Hub) newObjectMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: h.Namespace, Name: name}
}

// newAccessMeta returns the metadata of a cluster's ServiceAccount, Role and RoleBinding.
func (h Hub) newAccessMeta(cluster string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: h.Namespace, Name: issuer.AccountPrefix + cluster, Labels: map[string]string{ClusterLabel: cluster}}
}

func (h Hub) newServiceAccount(cluster string) *corev1.ServiceAccount {
	return &corev1.ServiceAccount{ObjectMeta: h.newAccessMeta(cluster), AutomountServiceAccountToken: new(false)}
}

func newRoleRef(name string) rbacv1.RoleRef {
	return rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name}
}

// createMissing creates those of objects that do not exist, in order.
func (h Hub) createMissing(ctx context.Context, objects ...client.Object) error {
	for _, object := range objects {
		if err := h.Client.Create(ctx, object); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	return nil
}

// AddCluster creates the Cluster name. If it exists, clusterLabels are merged into its labels.
func (h Hub) AddCluster(ctx context.Context, name string, clusterLabels map[string]string) error {
	cluster := &v1alpha1.Cluster{ObjectMeta: h.newObjectMeta(name)}
	cluster.Labels = labels.Merge(nil, clusterLabels)
	err := h.Client.Create(ctx, cluster)
	if !apierrors.IsAlreadyExists(err) {
		return kube.ClassifyError(err)
	}
	_, err = ladingclient.UpdateObject(ctx, h.Client, h.newKey(name), func(cluster *v1alpha1.Cluster) error {
		cluster.Labels = labels.Merge(cluster.Labels, clusterLabels)
		return nil
	})
	return err
}

func newAgentRules(cluster string) []rbacv1.PolicyRule {
	newRule := func(resource, verbs string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{
			APIGroups: []string{v1alpha1.GroupVersion.Group}, Resources: []string{resource},
			ResourceNames: []string{cluster}, Verbs: strings.Fields(verbs),
		}
	}
	return []rbacv1.PolicyRule{newRule("assignments", "get list watch"), newRule("reports", "get"), newRule("reports/status", "update patch")}
}

// RemoveCluster revokes the cluster's credentials and deletes its Cluster, Assignment and Report. Its workloads keep running.
func (h Hub) RemoveCluster(ctx context.Context, name string) error {
	if err := h.revokeAll(ctx, name); err != nil {
		return err
	}
	found := false
	// Delete the Cluster first, or the controller would recreate the other objects.
	for _, object := range []client.Object{
		&v1alpha1.Cluster{ObjectMeta: h.newObjectMeta(name)}, &v1alpha1.Assignment{ObjectMeta: h.newObjectMeta(name)}, &v1alpha1.Report{ObjectMeta: h.newObjectMeta(name)},
	} {
		err := h.Client.Delete(ctx, object)
		if client.IgnoreNotFound(err) != nil {
			return kube.ClassifyError(err)
		}
		if err == nil {
			found = true
		}
	}
	if !found {
		return &ladingclient.NotFoundError{Kind: ladingclient.KindCluster, Key: h.newKey(name)}
	}
	return nil
}

// revokeAll deletes the RoleBinding first, because that takes effect immediately and also applies to client certificates.
func (h Hub) revokeAll(ctx context.Context, name string) error {
	access := h.newAccessMeta(name)
	for _, object := range []client.Object{
		&rbacv1.RoleBinding{ObjectMeta: access}, &rbacv1.Role{ObjectMeta: access}, &corev1.ServiceAccount{ObjectMeta: access},
	} {
		if err := h.Client.Delete(ctx, object); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	if err := h.Client.DeleteAllOf(ctx, &corev1.Secret{}, client.InNamespace(h.Namespace), client.MatchingLabels{ClusterLabel: name}); err != nil {
		return err
	}
	return h.deleteKeys(ctx, name)
}
