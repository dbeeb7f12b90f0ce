package status

import (
	"slices"

	"al.essio.dev/pkg/shellescape"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/rollout"
)

// Connection is how a command was told to reach its cluster and namespace. Empty fields were not given.
type Connection struct {
	Kubeconfig, Context, Namespace string
}

// listClusterFlags returns the flags that select the cluster, which lading and kubectl share.
func (c Connection) listClusterFlags() []string {
	var flags []string
	if c.Context != "" {
		flags = append(flags, "--context", c.Context)
	}
	if c.Kubeconfig != "" {
		flags = append(flags, "--kubeconfig", c.Kubeconfig)
	}
	return flags
}

// FormatFlags returns the quoted flags that select c's namespace and cluster, each after a space.
func (c Connection) FormatFlags() string {
	flags := c.listClusterFlags()
	if c.Namespace != "" {
		flags = slices.Concat([]string{"-n", c.Namespace}, flags)
	}
	if len(flags) == 0 {
		return ""
	}
	return " " + shellescape.QuoteCommand(flags)
}

// FormatCommand returns the shell command that runs lading with args on c.
func (c Connection) FormatCommand(args ...string) string {
	return "lading " + shellescape.QuoteCommand(args) + c.FormatFlags()
}

// FormatInstallCRDs returns the shell command that installs the CRDs on c's cluster.
func (c Connection) FormatInstallCRDs() string {
	c.Namespace = ""
	return "lading crds | kubectl apply --server-side -f -" + c.FormatFlags()
}

// suggestNextCommand returns the command line that most likely advances bundle, or "" if none is needed.
func suggestNextCommand(bundle *Bundle, connection Connection) string {
	formatCommand := func(args ...string) string {
		if needsKey(bundle, args[0]) && args[1] == bundle.Name {
			args = append(args, "--key", "KEY")
		}
		return connection.FormatCommand(args...)
	}
	intentCommand := suggestIntentCommand(bundle, connection)
	switch {
	case bundle.Reason == ReasonPending || bundle.Reason == ReasonControllerDown || bundle.Reason == ReasonLeaseUnreadable:
		return formatCommand("doctor")
	case bundle.Paused:
		return formatCommand("resume", bundle.Name)
	case len(bundle.Problems) > 0 && bundle.Problems[0].Reason == v1alpha1.ReasonDuplicateAgents:
		return formatCommand("status", "--cluster", bundle.Problems[0].Clusters[0])
	case slices.ContainsFunc(bundle.Placements, (*Placement).IsSuperseded):
		// Unlike lading remove, this uninstalls nothing from a cluster that the application has yet to reach.
		return "kubectl delete lbundle " + shellescape.Quote(bundle.Name) + connection.FormatFlags()
	case bundle.Hold.IsSuperseded:
		// A resume or rollback would deploy a revision of the backup.
		return ""
	case intentCommand != "":
		return intentCommand
	case bundle.Reason == v1alpha1.BundleRolledBack || (bundle.isHalted && bundle.Counts.Failed == 0):
		// Deploying the same digest changes nothing, so this is the only way on once the cause is fixed outside the bundle.
		return formatCommand("resume", bundle.Name)
	case bundle.Hold.SilentBefore > 0 && bundle.Counts.Failed == 0:
		return formatCommand("promote", bundle.Name)
	case bundle.Reason == v1alpha1.BundleInvalid:
		return ""
	case bundle.Stalled && bundle.HighestSequence > 0:
		return formatCommand("resume", bundle.Name)
	case bundle.staleFactsCluster != "":
		return formatCommand("resume", "--cluster", bundle.staleFactsCluster)
	case bundle.Stalled && len(bundle.Problems) > 0 && bundle.Problems[0].Reason == v1alpha1.ReasonStaleSequence:
		return formatCommand("history", bundle.Name)
	case bundle.Reason == v1alpha1.BundlePinned || bundle.Reason == v1alpha1.BundlePinNotReady:
		// A rollback does not reach a pinned cluster.
		return suggestPinCommand(bundle, connection)
	case bundle.Stalled && bundle.LastKnownGood != nil && bundle.LastKnownGood.Digest != bundle.Digest:
		return formatCommand("rollback", bundle.Name)
	case bundle.Stalled && len(bundle.Problems) > 0:
		return formatCommand("status", "--cluster", bundle.Problems[0].Clusters[0])
	case bundle.Hold.Reason == v1alpha1.BundleAwaitingApproval || bundle.Hold.Reason == v1alpha1.BundlePartitionOffline:
		return formatCommand("promote", bundle.Name)
	case bundle.Reason == v1alpha1.BundleNoTargets || bundle.Reason == v1alpha1.BundleNoTargetOnline:
		return formatCommand("cluster", "list")
	case bundle.Counts.Orphaned > 0 && bundle.Counts.Targeted == 0:
		return formatCommand("remove", bundle.Name)
	case bundle.Counts.Orphaned > 0:
		return formatCommand("remove", bundle.Name, "--orphans")
	case bundle.Counts.Drifted > 0:
		return formatCommand("redeploy", bundle.Name)
	}
	return ""
}

// suggestPinCommand returns the command line that shows a failed pin of bundle, or "" if none has failed.
func suggestPinCommand(bundle *Bundle, connection Connection) string {
	for _, pin := range bundle.Pins {
		if pin.State == rollout.Failed {
			return connection.FormatCommand("status", "--cluster", pin.Cluster)
		}
	}
	return ""
}

// formatPromotion returns the command line that promotes the bundle name from the namespace source to c's.
func (c Connection) formatPromotion(name, source string) string {
	return c.FormatCommand("promote", name, "--from", source)
}

// needsKey reports whether the lading command verb, as suggested for bundle, has to sign an intent.
func needsKey(bundle *Bundle, verb string) bool {
	if bundle.Intent == "" {
		return false
	}
	switch verb {
	case "remove", "redeploy":
		return true
	case "resume":
		return !bundle.Paused && bundle.Reason == v1alpha1.BundleRolledBack
	case "rollback":
		return bundle.LastKnownGood == nil || bundle.LastKnownGood.Digest != bundle.Fallback
	}
	return false
}

// suggestIntentCommand returns the command line that resolves the most common problem of bundle, if an intent causes that.
func suggestIntentCommand(bundle *Bundle, connection Connection) string {
	if len(bundle.Problems) == 0 || bundle.Deleted {
		return ""
	}
	problem := bundle.Problems[0]
	switch problem.Reason {
	case v1alpha1.ReasonIntentRequired, v1alpha1.ReasonIntentUntrusted, v1alpha1.ReasonStaleIntent, v1alpha1.ReasonSequenceNotIntended, v1alpha1.ReasonFallbackUsed:
		// The hub's digest is not to be trusted here, so no command that signs it is suggested.
		return connection.FormatCommand("history", bundle.Name, "--intents")
	case v1alpha1.ReasonRemovalNotIntended, v1alpha1.ReasonNotTargeted, v1alpha1.ReasonWrongEnvironment:
		return connection.FormatCommand("status", "--cluster", problem.Clusters[0])
	}
	return ""
}
