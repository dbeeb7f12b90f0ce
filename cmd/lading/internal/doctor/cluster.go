package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/client/status"
)

// checkNamespace checks the hub, the agent or both, depending on which objects namespace contains.
func (c *checker) checkNamespace(ctx context.Context, kubeClient client.Client, namespace string) {
	var bundles v1alpha1.BundleList
	var clusters v1alpha1.ClusterList
	var releases v1alpha1.ReleaseList
	listObjects := func(kind string, into client.ObjectList) error {
		err := kubeClient.List(ctx, into, client.InNamespace(namespace))
		// A cluster with only an agent has no hub's CRDs, and vice versa.
		if err != nil && !meta.IsNoMatchError(err) {
			c.findings.add(Warning, "cluster", err.Error(), "use a credential that may list "+kind+" to check them")
		}
		return err
	}
	bundlesErr := listObjects("Bundles", &bundles)
	canListClusters := listObjects("Clusters", &clusters) == nil
	releasesErr := listObjects("Releases", &releases)
	controllerKey := client.ObjectKey{Namespace: namespace, Name: v1alpha1.ControllerLeaseName}
	isHub, isControllerUp := c.checkProcess(ctx, kubeClient, "hub", status.Controller, controllerKey, len(bundles.Items)+len(clusters.Items) > 0)
	if isHub && canListClusters {
		c.checkClusters(clusters.Items, findImportedClusters(ctx, kubeClient, namespace), isControllerUp)
	}
	if isHub {
		c.checkBundles(bundles.Items)
		c.checkHubIntents(ctx, kubeClient, namespace, bundles.Items)
	}
	agentKey := client.ObjectKey{Namespace: namespace, Name: v1alpha1.AgentLeaseName}
	isAgent, _ := c.checkProcess(ctx, kubeClient, "agent", status.Agent, agentKey, len(releases.Items) > 0)
	if isAgent {
		c.checkReleases(releases.Items)
		c.checkChannel(ctx, kubeClient, namespace)
		c.checkReleaseIntents(releases.Items)
	}
	if (isHub && meta.IsNoMatchError(bundlesErr)) || (isAgent && meta.IsNoMatchError(releasesErr)) {
		c.findings.add(Failed, "cluster", "the process in namespace "+namespace+" lacks its CRDs", "install them: "+c.getConnection().FormatInstallCRDs())
	}
	if !isHub && !isAgent {
		c.reportEmptyNamespace(ctx, kubeClient, namespace)
	}
}

// checkProcess checks that process, whose Deployment and Lease are at key, is up. isPresent is true if
// the Lease exists or isRequired is true.
func (c *checker) checkProcess(ctx context.Context, kubeClient client.Client, check string, process status.Process, key client.ObjectKey, isRequired bool) (isPresent, isUp bool) {
	liveness := process.CheckLiveness(ctx, kubeClient, key.Namespace)
	connection := c.getConnection()
	connection.Namespace = key.Namespace
	switch {
	case !liveness.HasLease && !isRequired:
		return false, false
	case liveness.Up:
		c.findings.addOK(check, "%s is running in namespace %s", key.Name, key.Namespace)
	case liveness.Reason == status.ReasonLeaseUnreadable:
		c.findings.add(Warning, check, liveness.Message, "use a credential that may get Leases")
	default:
		c.findings.add(Failed, check, liveness.Message, "start it, or read its log: kubectl logs deployment/"+key.Name+connection.FormatFlags())
	}
	return true, liveness.Up
}

// getConnection returns the flags that select the cluster, for the commands in fixes.
func (c *checker) getConnection() status.Connection {
	cluster := c.options.Cluster
	return status.Connection{Kubeconfig: cluster.Kubeconfig, Context: cluster.Context, Namespace: cluster.Namespace}
}

func (c *checker) reportEmptyNamespace(ctx context.Context, kubeClient client.Client, namespace string) {
	var leases coordinationv1.LeaseList
	// If the list is forbidden, the fix is only less specific.
	_ = kubeClient.List(ctx, &leases)
	fix := "pass -n with the namespace that Lading was installed in, or install it"
	if i := slices.IndexFunc(leases.Items, func(l coordinationv1.Lease) bool {
		return l.Name == v1alpha1.ControllerLeaseName || l.Name == v1alpha1.AgentLeaseName
	}); i >= 0 {
		fix = fmt.Sprintf("%s is in namespace %s; pass -n %[2]s", leases.Items[i].Name, leases.Items[i].Namespace)
	}
	c.findings.add(Failed, "cluster", "namespace "+namespace+" contains neither a hub nor an agent", fix)
}

func (c *checker) checkClusters(clusters []v1alpha1.Cluster, imported map[string]bool, isControllerUp bool) {
	var neverConnected, offline, duplicated, expired, expiring []string
	for _, cluster := range clusters {
		expiry := cluster.CredentialExpiry()
		switch {
		case expiry.IsZero():
		case time.Until(expiry) < 0:
			expired = append(expired, cluster.Name)
		case time.Until(expiry) < expiryWarningPeriod:
			expiring = append(expiring, cluster.Name)
		}
		if cluster.Status.DuplicateAgents {
			duplicated = append(duplicated, cluster.Name)
		}
		if !cluster.Status.Online && cluster.Status.LastContact == nil && !imported[cluster.Name] {
			neverConnected = append(neverConnected, cluster.Name)
		} else if !cluster.Status.Online {
			offline = append(offline, cluster.Name)
		}
	}
	if len(clusters) == 0 {
		c.findings.add(Warning, "hub", "there is no Cluster to deliver to", "add one: "+c.getConnection().FormatCommand("cluster", "add", "NAME", "--kubeconfig-out", "FILE"))
	} else if isControllerUp {
		// Edge clusters are often offline, so that alone is not an error.
		c.findings.addOK("hub", "%d of %d clusters are online", len(clusters)-len(neverConnected)-len(offline), len(clusters))
	}
	rotateFix := "give each agent a new kubeconfig: " + c.getConnection().FormatCommand("cluster", "rotate", "NAME", "--kubeconfig-out", "FILE")
	c.addForNames(Failed, "hub", "several agents report as", duplicated, "stop all but one, and enroll each other cluster under a name of its own")
	c.addForNames(Warning, "hub", "no report was ever received from", neverConnected, "on that cluster, run lading doctor with its agent's flags")
	c.addForNames(Failed, credentialCheck, "the credential has expired for", expired, rotateFix)
	c.addForNames(Warning, credentialCheck, "the credential expires within 30 days for", expiring, rotateFix)
}

func (c *checker) addForNames(level Level, check, messagePrefix string, names []string, fix string) {
	if len(names) > 0 {
		c.findings.add(level, check, messagePrefix+" "+formatNames(names), fix)
	}
}

func (c *checker) checkBundles(bundles []v1alpha1.Bundle) {
	var stalled []string
	for _, bundle := range bundles {
		if !bundle.Spec.Remove {
			c.addDeployedReference(bundle.Spec.Artifact)
		}
		if meta.IsStatusConditionTrue(bundle.Status.Conditions, v1alpha1.ConditionStalled) {
			stalled = append(stalled, bundle.Name)
		}
	}
	c.addForNames(Warning, "hub", "the rollout has stalled for", stalled, "see why: "+c.getConnection().FormatCommand("status"))
}

func (c *checker) checkReleases(releases []v1alpha1.Release) {
	var stalled, unverified []string
	for _, release := range releases {
		artifact := release.Spec.Artifact
		if membership := release.Spec.Application; membership != nil {
			// A member has no signature of its own.
			artifact.Digest = membership.Digest
		}
		if !release.Spec.Remove {
			c.addDeployedReference(artifact)
		}
		condition := meta.FindStatusCondition(release.Status.Conditions, v1alpha1.ConditionStalled)
		if condition != nil && condition.Status == metav1.ConditionTrue {
			stalled = append(stalled, fmt.Sprintf("%s (%s)", release.Name, condition.Reason))
		}
		if meta.IsStatusConditionFalse(release.Status.Conditions, v1alpha1.ConditionVerified) {
			unverified = append(unverified, release.Name)
		}
	}
	c.addForNames(Warning, "agent", "these releases have failed:", stalled, "see why: "+c.getConnection().FormatCommand("status"))
	c.addForNames(Warning, "trust", "the agent's policy no longer accepts the deployed revision of", unverified, "sign those digests with a trusted key, or deploy others")
}

func (c *checker) addDeployedReference(artifact v1alpha1.Artifact) {
	if ref, err := registry.ParseReference(artifact.Reference()); err == nil {
		c.deployed = append(c.deployed, ref)
	}
}
