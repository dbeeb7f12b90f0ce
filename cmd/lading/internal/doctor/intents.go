package doctor

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/client/status"
)

const (
	intentsCheck  = "intents"
	signIntentFix = "deploy each with --key and its targets, so that a compromised hub cannot downgrade or uninstall it"
)

// checkHubIntents reports the names and clusters of a hub that no deployment intent protects.
func (c *checker) checkHubIntents(ctx context.Context, kubeClient client.Client, namespace string, bundles []v1alpha1.Bundle) {
	var unprotected status.Unprotected
	for _, bundle := range bundles {
		switch {
		case bundle.Spec.Intent != "":
			c.addDeployedReference(v1alpha1.Artifact{Repository: bundle.Spec.Repository, Digest: bundle.Spec.Intent})
		case !bundle.Spec.Remove:
			unprotected.Bundles = append(unprotected.Bundles, bundle.Name)
		}
	}
	var reports v1alpha1.ReportList
	if err := kubeClient.List(ctx, &reports, client.InNamespace(namespace)); err != nil {
		c.findings.add(Skipped, intentsCheck, err.Error(), "use a credential that may list Reports to check the agents")
	}
	for _, report := range reports.Items {
		if report.Status.Heartbeat != "" {
			unprotected.AddCluster(report.Name, report.Status.Intents)
		}
	}
	c.addForNames(Warning, intentsCheck, "these names have no intent, and are unprotected:", unprotected.Bundles, signIntentFix)
	c.addForNames(Warning, intentsCheck, "these clusters accept new names with no intent, and are unprotected:", unprotected.OptionalClusters, "run their agents with --require-intents")
	c.addForNames(Warning, intentsCheck, "these clusters verify no intent, and are unprotected:", unprotected.OutdatedClusters, "upgrade their agents")
}

// checkReleaseIntents reports the Releases that a hub manages with no deployment intent.
func (c *checker) checkReleaseIntents(releases []v1alpha1.Release) {
	var unprotected []string
	for _, release := range releases {
		intent := release.Annotations[v1alpha1.IntentAnnotation]
		switch {
		case release.Spec.Remove || release.Spec.Application != nil || release.Labels[v1alpha1.HubManagedLabel] == "":
		case intent == "":
			unprotected = append(unprotected, release.Name)
		default:
			c.addDeployedReference(v1alpha1.Artifact{Repository: release.Spec.Repository, Digest: intent})
		}
	}
	c.addForNames(Warning, intentsCheck, "these releases have no intent, and are unprotected:", unprotected, signIntentFix)
}
