package doctor

import (
	"context"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/client/status"
)

const channelCheck = "channel"

// checkChannel reports the last poll of the agent in namespace, if it follows a channel. A failed poll is only a warning,
// because sites are often offline.
func (c *checker) checkChannel(ctx context.Context, kubeClient client.Client, namespace string) {
	channel, err := status.ReadChannelStatus(ctx, kubeClient, namespace)
	switch {
	case err != nil:
		c.findings.add(Skipped, channelCheck, err.Error(), "use a credential that may get ConfigMaps, if the agent follows a channel")
		return
	case channel == nil:
		return
	case channel.Error != "":
		c.findings.add(Warning, channelCheck, channel.Error, "publish or import the channel, and check the agent's mirrors")
	default:
		c.findings.addOK(channelCheck, "the agent read %s at %s", channel.Reference, channel.ReadAt.Format(time.RFC3339))
	}
	var refused []string
	for _, refusal := range channel.Refusals {
		refused = append(refused, fmt.Sprintf("%s (%s)", refusal.Name, refusal.Reason))
	}
	c.addForNames(Warning, channelCheck, "the agent refuses the entries of", refused, "see why: "+c.getConnection().FormatCommand("status"))
}

// findImportedClusters returns the names of the clusters in namespace that have an imported site report.
func findImportedClusters(ctx context.Context, kubeClient client.Reader, namespace string) map[string]bool {
	var reports v1alpha1.ReportList
	// If the list is forbidden, such a cluster only gets the warning that it has never reported.
	_ = kubeClient.List(ctx, &reports, client.InNamespace(namespace))
	imported := map[string]bool{}
	for _, report := range reports.Items {
		imported[report.Name] = report.Imported != nil
	}
	return imported
}
