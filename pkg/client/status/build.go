package status

import (
	"maps"
	"slices"
	"time"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/parallel"
	"lading.dev/lading/pkg/rollout"
	"lading.dev/lading/pkg/text"
)

// MessageControllerPending is the message of a Bundle whose status describes an older generation.
const MessageControllerPending = "the controller has not observed this change yet, and may be down; if this persists, check that lading controller runs in this namespace"

// BuildView computes the View of snapshot at time now. It does not modify snapshot.
func BuildView(snapshot *Snapshot, now time.Time) *View {
	view := &View{Namespace: snapshot.Namespace, Time: now, Bundles: []*Bundle{}, Clusters: []*Cluster{}}
	view.Controller = selectLiveness(snapshot.Controller, len(snapshot.Bundles)+len(snapshot.Clusters)+len(snapshot.Reports))
	view.Agent = selectLiveness(snapshot.Agent, len(snapshot.Releases))
	view.Channel = snapshot.Channel
	view.Connection = snapshot.Connection
	view.Connection.Namespace = snapshot.Namespace
	fleet := &rollout.Fleet{}
	for _, name := range slices.Sorted(maps.Keys(snapshot.Groups)) {
		fleet.Groups = append(fleet.Groups, *snapshot.Groups[name])
	}
	clusterNames := map[string]bool{}
	addKeys(clusterNames, snapshot.Clusters)
	addKeys(clusterNames, snapshot.Reports)
	bundleNames := map[string]bool{}
	addKeys(bundleNames, snapshot.Bundles)
	clustersByName := map[string]*Cluster{}
	for _, name := range slices.Sorted(maps.Keys(clusterNames)) {
		plannerCluster, cluster := buildCluster(snapshot, name, fleet.Groups, now)
		fleet.Clusters = append(fleet.Clusters, plannerCluster)
		view.Clusters = append(view.Clusters, cluster)
		clustersByName[name] = cluster
		addKeys(bundleNames, plannerCluster.Entries)
		addKeys(bundleNames, plannerCluster.Reported)
	}
	// Planning only reads the fleet, so bundles are planned in parallel.
	bundles, _ := parallel.MapCPU(slices.Sorted(maps.Keys(bundleNames)), func(name string) (*Bundle, error) {
		return buildBundle(name, snapshot.Bundles[name], fleet, now), nil
	})
	view.removed = map[string]*Bundle{}
	for _, bundle := range bundles {
		if bundle.Reason == v1alpha1.ReasonRemoved {
			view.removed[bundle.Name] = bundle
			continue
		}
		if bundle.Deleted && len(bundle.Placements) == 0 {
			continue
		}
		if view.Controller.IsDown() {
			bundle.markUnknown(view.Controller)
		}
		bundle.copyPinStates()
		bundle.Next = suggestNextCommand(bundle, view.Connection)
		view.Bundles = append(view.Bundles, bundle)
		for _, placement := range bundle.Placements {
			cluster := clustersByName[placement.Cluster]
			cluster.Placements = append(cluster.Placements, placement)
			rollout.AddToCounts(&cluster.Counts, ConvertForCounts(placement.State))
		}
	}
	digests := newDigestIndex(snapshot)
	for _, cluster := range view.Clusters {
		cluster.setState(view.Controller)
		cluster.addMembers(snapshot.Reports[cluster.Name])
		cluster.addImportedReport(snapshot.Reports[cluster.Name])
		digests.expandDigests(cluster.Placements)
	}
	for _, name := range slices.Sorted(maps.Keys(snapshot.Releases)) {
		placement := buildReleasePlacement(snapshot.Releases[name])
		if view.Agent.IsDown() {
			placement.markUnknown(view.Agent)
		}
		view.HasHub = view.HasHub || snapshot.Releases[name].Labels[v1alpha1.HubManagedLabel] != ""
		view.Releases = append(view.Releases, placement)
	}
	digests.expandDigests(view.Releases)
	view.linkApplications()
	view.Unprotected = listUnprotected(view)
	return view
}

func addKeys[V any](set map[string]bool, objects map[string]V) {
	for name := range objects {
		set[name] = true
	}
}

// buildCluster returns the cluster name both as the rollout planner's input and as part of a View.
func buildCluster(snapshot *Snapshot, name string, groups []v1alpha1.ClusterGroup, now time.Time) (*rollout.Cluster, *Cluster) {
	plannerCluster := &rollout.Cluster{Name: name}
	cluster := &Cluster{Name: name}
	var heartbeatInterval time.Duration
	if assignment := snapshot.Assignments[name]; assignment != nil {
		plannerCluster.LoadAssignment(&assignment.Spec)
		heartbeatInterval = assignment.Spec.HeartbeatInterval()
	}
	if report := snapshot.Reports[name]; report != nil {
		plannerCluster.Reported = report.Status.ParseStates()
		cluster.AgentVersion = text.Truncate(report.Status.AgentVersion, 64)
		cluster.hasReported = report.Status.Heartbeat != ""
		cluster.Intents = text.Truncate(report.Status.Intents, 16)
		cluster.LastContact = report.Status.HeartbeatTime(now)
	}
	object := snapshot.Clusters[name]
	if object == nil {
		cluster.Deleted = true
		// There is no status.online, so fall back to the agent's clock.
		cluster.Online = now.Sub(cluster.LastContact) < v1alpha1.MissedHeartbeats*heartbeatInterval
	} else {
		cluster.Online = object.Status.Online
		cluster.hasDuplicateAgents = object.Status.DuplicateAgents
		cluster.Labels = object.Labels
		cluster.Paused = object.Spec.Paused
		cluster.CredentialExpires = object.CredentialExpiry()
		if object.Status.LastContact != nil && !cluster.Online {
			cluster.LastContact = object.Status.LastContact.Time
		}
	}
	if snapshot.Controller.IsDown() {
		cluster.Online = false
	}
	if cluster.hasDuplicateAgents {
		rollout.FailDuplicateAgents(plannerCluster.Reported)
	}
	plannerCluster.Online = cluster.Online
	plannerCluster.LastContact = cluster.LastContact
	plannerCluster.LastHeartbeatAt = cluster.LastContact
	plannerCluster.SetObject(object, groups)
	plannerCluster.AssignFacts(now)
	return plannerCluster, cluster
}

func computeClusterState(cluster *Cluster) rollout.State {
	if !cluster.Online {
		return rollout.Offline
	}
	for _, state := range rollout.ListStates() {
		if state != rollout.Pinned && rollout.GetCount(cluster.Counts, state) > 0 {
			return state
		}
	}
	return rollout.Ready
}

// buildBundle plans the bundle name. If its Bundle was deleted, object is nil.
func buildBundle(name string, object *v1alpha1.Bundle, fleet *rollout.Fleet, now time.Time) *Bundle {
	plan := rollout.NewPlanForName(name, object, fleet, now)
	for _, placement := range plan.Placements {
		placement.Reason = getPlacementReason(placement, plan.Progress.Sequence)
		// The controller has not written this assignment yet.
		if placement.IsChanged() && placement.Reason == rollout.ReasonAssigned {
			placement.State = rollout.Waiting
			placement.Reason = ReasonPending
		}
	}
	bundle := &Bundle{
		Name:     name,
		Deleted:  object == nil,
		Hold:     plan.Hold,
		Counts:   rollout.CountPlacements(plan),
		Problems: rollout.GroupProblems(plan.Placements),
	}
	bundle.HighestSequence = plan.HighestSequence
	bundle.addPlacements(plan)
	if object == nil {
		bundle.Reason = ReasonOrphaned
		bundle.Message = "the Bundle was deleted, but is still installed on " + text.Pluralize(len(bundle.Placements), "cluster")
		return bundle
	}
	bundle.copyRevision(object)
	bundle.addRollback(plan)
	bundle.isHalted = plan.Progress.Halt != ""
	if object.Status.ObservedGeneration != object.Generation {
		bundle.Reason = ReasonPending
		bundle.Message = MessageControllerPending
		return bundle
	}
	bundle.Summary = rollout.SummarizePlan(object, plan, bundle.Counts, bundle.Problems)
	return bundle
}

// copyRevision sets the fields of b that need no plan.
func (b *Bundle) copyRevision(object *v1alpha1.Bundle) {
	b.source = object
	b.Artifact = object.Spec.Artifact
	b.Sequence = object.Spec.Sequence
	b.Commit = text.Truncate(object.Spec.Commit, 80)
	b.Paused = object.Spec.Paused
	b.Intent = object.Spec.Intent
	b.Fallback = text.Truncate(object.Spec.Fallback, 80)
	b.Pins = buildPins(&object.Spec)
	b.LastKnownGood = object.Status.Proven
	b.History = object.Status.History
}

// addPlacements sets b.Partitions and b.Placements from plan.
func (b *Bundle) addPlacements(plan *rollout.Plan) {
	b.Partitions = make([]Partition, len(plan.Partitions))
	partitions := make(map[*rollout.Partition]*Partition, len(plan.Partitions))
	for i, partition := range plan.Partitions {
		b.Partitions[i] = Partition{Name: text.Truncate(partition.Name, 63), Passed: partition.Passed, Gate: partition.Gate, Stage: getStage(plan, i)}
		partitions[partition] = &b.Partitions[i]
	}
	for _, planned := range plan.Placements {
		if planned.State == "" {
			continue
		}
		if planned.Reason == v1alpha1.ReasonStaleSequence && planned.Reported.HighestFactsSequence > 0 {
			b.staleFactsCluster = planned.Cluster.Name
		}
		placement := buildPlacement(b.Name, planned)
		if partition := partitions[planned.Partition]; partition != nil {
			placement.Partition = partition.Name
			partition.Placements = append(partition.Placements, placement)
			rollout.AddToCounts(&partition.Counts, planned.State)
		}
		b.Placements = append(b.Placements, placement)
	}
}

func buildPlacement(bundleName string, planned *rollout.Placement) *Placement {
	reported := planned.Reported
	placement := &Placement{
		Bundle:  bundleName,
		Cluster: planned.Cluster.Name,
		State:   planned.State,
		Reason:  planned.Reason,
		Message: planned.Message,
		Pinned:  planned.Pin != nil,
		Present: reported != nil || planned.Cluster.Entries[bundleName] != nil,
	}
	if desired := planned.Desired(); desired != nil && !desired.Remove {
		placement.Desired = text.ShortDigest(desired.Digest)
	}
	if reported != nil {
		placement.Applied = reported.Applied
		placement.Application = reported.Application
		if reported.State == v1alpha1.ReportFailed && planned.State != rollout.Failed {
			placement.StaleError = &StaleError{Digest: reported.Digest, Reason: reported.Reason, Message: reported.Message}
		}
	}
	return placement
}
