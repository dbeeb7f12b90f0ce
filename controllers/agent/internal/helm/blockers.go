package helm

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"lading.dev/lading/controllers/agent/internal/apply"
)

// retryRejectedStep repeats a step that failed with rejection, after it has pruned the stale objects that block it.
// It is called after the step's batch, in which another object may have released what this one needs.
func (op *operation) retryRejectedStep(ctx context.Context, planned step, rejection error) error {
	object := planned.object
	keys := listExclusiveKeys(object.Unstructured)
	if len(keys) == 0 {
		if apply.GetReason(rejection) == apply.ReasonInvalid || apierrors.IsNotFound(rejection) {
			return op.addCRDOwner(ctx, object.Resource, rejection)
		}
		return rejection
	}
	// Nothing is deleted for an object that would be rejected anyway.
	if err := op.Client.CreateDryRun(ctx, object.Resource, removeExclusiveKeys(object.Unstructured)); err != nil && !apierrors.IsAlreadyExists(err) {
		return rejection
	}
	var blockers []deletionCandidate
	for _, entry := range op.stale {
		if entry.GroupKind() != object.Resource.GroupKind() {
			continue
		}
		candidate, _, err := op.readCandidate(ctx, entry)
		if err != nil {
			return err
		}
		if candidate.live != nil && listExclusiveKeys(candidate.live).HasAny(keys.UnsortedList()...) {
			blockers = append(blockers, candidate)
		}
	}
	if len(blockers) > 0 {
		if err := op.waitForPeers(ctx, phaseDeclared); err != nil {
			return err
		}
	}
	for _, blocker := range blockers {
		result, err := op.pruneEntry(ctx, op.getPrunePolicy(), blocker.entry)
		if err == nil && result.decision == decisionDelete {
			err = op.waitForDeletion(ctx, result.resource, result.live, op.getTimeout())
		}
		if err != nil {
			return err
		}
	}
	return op.applyStep(ctx, planned)
}

// listExclusiveKeys returns the values that no second object of the kind may have: a Service's node ports and cluster IPs,
// and an Ingress's routes, whose duplicates some ingress controllers reject.
func listExclusiveKeys(object *unstructured.Unstructured) sets.Set[string] {
	keys := sets.New[string]()
	addKey := func(prefix string, value any) {
		if text := fmt.Sprint(value); value != nil && !slices.Contains([]string{"", "0", "None"}, text) {
			keys.Insert(prefix + text)
		}
	}
	spec, _ := object.Object["spec"].(map[string]any)
	switch object.GroupVersionKind().GroupKind() {
	case kindService:
		addKey("port ", spec["healthCheckNodePort"])
		for _, port := range listMaps(spec["ports"]) {
			addKey("port ", port["nodePort"])
		}
		addKey("address ", spec["clusterIP"])
		addresses, _ := spec["clusterIPs"].([]any)
		for _, address := range addresses {
			addKey("address ", address)
		}
	case kindIngress:
		for _, rule := range listMaps(spec["rules"]) {
			http, _ := rule["http"].(map[string]any)
			for _, path := range listMaps(http["paths"]) {
				addKey("route ", fmt.Sprint(rule["host"], " ", path["path"]))
			}
		}
	}
	return keys
}

// removeExclusiveKeys returns a copy of object that shares none of its exclusive keys.
func removeExclusiveKeys(object *unstructured.Unstructured) *unstructured.Unstructured {
	object = object.DeepCopy()
	spec, _ := object.Object["spec"].(map[string]any)
	for _, field := range []string{"healthCheckNodePort", "clusterIP", "clusterIPs"} {
		delete(spec, field)
	}
	for _, port := range listMaps(spec["ports"]) {
		delete(port, "nodePort")
	}
	for _, rule := range listMaps(spec["rules"]) {
		rule["host"] = "dry-run.invalid"
	}
	return object
}

// listMaps returns the items of value that are maps, or nil if value is not a list.
func listMaps(value any) []map[string]any {
	items, _ := value.([]any)
	var maps []map[string]any
	for _, item := range items {
		if item, isMap := item.(map[string]any); isMap {
			maps = append(maps, item)
		}
	}
	return maps
}
