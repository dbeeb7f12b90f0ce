package backup

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"lading.dev/lading/cmd/lading/internal/enroll"
	"lading.dev/lading/controllers/hub"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/issuer"
	"lading.dev/lading/pkg/rollout"
	"lading.dev/lading/pkg/text"
)

// originAnnotation holds the UID that a restored Bundle or Cluster had on its first hub. An object with the same origin
// as one in a backup is that object or a later version of it.
const originAnnotation = "lading.dev/origin-uid"

func getOrigin(o *object) string {
	return cmp.Or(o.GetAnnotations()[originAnnotation], string(o.GetUID()))
}

// write is one object of a plan.
type write struct {
	object *object
	// exists means that object is merged into the stored one.
	exists bool
}

// plan is the writes that restore one environment. It never overwrites what the hub has: that is newer than the backup.
type plan struct {
	// phases are written in order, and the writes of one phase concurrently.
	phases [][]write
	// bundles are the Bundles that have hub.RestoringAnnotation after the phases.
	bundles []string
	result  Result
}

// Result describes the restore of one environment.
type Result struct {
	Summary
	// Written is the number of objects that the hub lacked.
	Written int `json:"written"`
	// Paused lists the Bundles that were paused, because they may have rolled back after the backup.
	Paused []string `json:"paused,omitempty"`
	// Kept lists the Bundles that the hub has with another digest than the backup.
	Kept []string `json:"kept,omitempty"`
}

// planner is the working state of a plan.
type planner struct {
	plan
	saved *Environment
	// live holds the hub's objects by kind and name.
	live map[[2]string]*object
	now  time.Time
	// withheld has the digests that no restored Assignment may contain, by bundle name.
	withheld map[string][]string
}

// newPlan returns the plan that restores saved to a namespace with the objects of live. It modifies neither.
func newPlan(saved, live *Environment, now time.Time) (*plan, error) {
	p := &planner{saved: saved, live: map[[2]string]*object{}, now: now, withheld: map[string][]string{}}
	p.result.Summary = saved.Summarize()
	for _, o := range live.Objects {
		p.live[[2]string{o.GetKind(), o.GetName()}] = o
	}
	if err := p.planBundles(); err != nil {
		return nil, err
	}
	p.addMissing(saved.list(kindClusterGroup))
	p.planReports()
	p.planAssignments()
	// A repeated restore skips the credentials of an existing Cluster, so these come first.
	p.planCredentials(live)
	if err := p.planClusters(); err != nil {
		return nil, err
	}
	// Until every Cluster exists, an enrollment token could take its name.
	p.addMissing(slices.DeleteFunc(saved.list(kindConfigMap), func(o *object) bool { return o.GetLabels()[enroll.TokenLabel] == "" }))
	p.planAuthorities()
	return &p.plan, nil
}

func (p *planner) findLive(o *object) *object { return p.live[[2]string{o.GetKind(), o.GetName()}] }

func (p *planner) addPhase(writes []write) {
	p.phases = append(p.phases, writes)
	p.result.Written += len(writes)
}

func (p *planner) addMissing(objects []*object) {
	var writes []write
	for _, o := range objects {
		if p.findLive(o) == nil {
			writes = append(writes, write{object: o.DeepCopy()})
		}
	}
	p.addPhase(writes)
}

func (p *planner) planBundles() error {
	var writes []write
	for _, saved := range p.saved.list(kindBundle) {
		var bundle v1alpha1.Bundle
		if err := convert(saved, &bundle); err != nil {
			return err
		}
		rolledBack := listRolledBackDigests(&bundle)
		p.withheld[bundle.Name] = rolledBack
		// An automatic rollback keeps the failed revision's sequence, so an agent would accept that revision again.
		mayRollBack := bundle.Spec.Rollout != nil && bundle.Spec.Rollout.OnFailure == v1alpha1.OnFailureRollback &&
			!bundle.Spec.Remove && !rollout.GetProgress(&bundle).Complete && bundle.Status.Proven != nil && bundle.Status.Proven.Digest != bundle.Spec.Digest
		if mayRollBack {
			p.withheld[bundle.Name] = append(rolledBack, bundle.Spec.Digest)
		}
		live := p.findLive(saved)
		if live != nil && live.GetAnnotations()[hub.RestoringAnnotation] == "" {
			if err := p.keepBundle(saved, live, rolledBack); err != nil {
				return err
			}
			continue
		}
		restored := saved.DeepCopy()
		restored.SetAnnotations(labels.Merge(restored.GetAnnotations(), labels.Set{
			originAnnotation:                   getOrigin(saved),
			rollout.RestoredSequenceAnnotation: strconv.FormatInt(bundle.Spec.Sequence, 10),
			hub.RestoringAnnotation:            "true",
		}))
		// The generation starts again, and the status describes none until the controller has planned.
		unstructured.RemoveNestedField(restored.Object, "status", "observedGeneration")
		if mayRollBack && rollout.GetProgress(&bundle).Halt == "" && !bundle.Spec.Paused {
			_ = unstructured.SetNestedField(restored.Object, true, "spec", "paused") // convert has checked that spec is a map.
			p.result.Paused = append(p.result.Paused, bundle.Name)
		}
		if live != nil {
			// An interrupted restore created it, and a deploy may have changed its spec since.
			delete(restored.Object, "spec")
		}
		writes = append(writes, write{object: restored, exists: live != nil})
		p.bundles = append(p.bundles, bundle.Name)
	}
	p.addPhase(writes)
	return nil
}

// keepBundle checks live, a Bundle that the restore leaves unchanged.
func (p *planner) keepBundle(saved, live *object, rolledBack []string) error {
	digest, _, _ := unstructured.NestedString(live.Object, "spec", "digest")
	if getOrigin(live) != getOrigin(saved) && slices.Contains(rolledBack, digest) {
		return fmt.Errorf("the hub has a new Bundle %s with the digest %s, which the backup records as rolled back; "+
			"stop what deploys it, delete that Bundle, which uninstalls nothing, and restore again", live.GetName(), text.ShortDigest(digest))
	}
	if savedDigest, _, _ := unstructured.NestedString(saved.Object, "spec", "digest"); savedDigest != digest {
		p.result.Kept = append(p.result.Kept, live.GetName())
	}
	return nil
}

// listRolledBackDigests returns the digests whose latest revision in bundle's history was rolled back.
func listRolledBackDigests(bundle *v1alpha1.Bundle) []string {
	revisions := bundle.Status.History
	if len(revisions) == 0 || revisions[0].Sequence != bundle.Spec.Sequence {
		// The controller has not recorded the current revision yet.
		revisions = append([]v1alpha1.Revision{{Artifact: bundle.Spec.Artifact, Cause: bundle.Spec.Cause}}, revisions...)
	}
	var digests []string
	seen := map[string]bool{}
	for i, revision := range revisions {
		isRolledBack := revision.Outcome == v1alpha1.OutcomeRolledBack || (i > 0 && revisions[i-1].Cause == v1alpha1.CauseRollback)
		if isRolledBack && !seen[revision.Digest] {
			digests = append(digests, revision.Digest)
		}
		seen[revision.Digest] = true
	}
	return digests
}

// planReports also fills a Report that no agent has written, such as one that the controller created.
func (p *planner) planReports() {
	var writes []write
	for _, saved := range p.saved.list(kindReport) {
		live := p.findLive(saved)
		if live == nil {
			writes = append(writes, write{object: saved.DeepCopy()})
			continue
		}
		missing := saved.DeepCopy()
		maps.DeleteFunc(missing.Object, func(field string, _ any) bool { return live.Object[field] != nil })
		if len(missing.Object) > 0 {
			missing.SetGroupVersionKind(saved.GroupVersionKind())
			missing.SetNamespace(saved.GetNamespace())
			missing.SetName(saved.GetName())
			writes = append(writes, write{object: missing, exists: true})
		}
	}
	p.addPhase(writes)
}

// planAssignments omits the withheld entries, which an agent would apply before the controller could replace them.
// A missing entry changes nothing on a cluster.
func (p *planner) planAssignments() {
	var writes []write
	for _, saved := range p.saved.list(kindAssignment) {
		restored := saved.DeepCopy()
		entries, _, _ := unstructured.NestedSlice(restored.Object, "spec", "entries")
		kept := slices.DeleteFunc(entries, func(item any) bool {
			entry, _ := item.(map[string]any)
			name, _ := entry["name"].(string)
			digest, _ := entry["digest"].(string)
			return entry["remove"] != true && slices.Contains(p.withheld[name], digest)
		})
		if len(kept) < len(entries) {
			_ = unstructured.SetNestedSlice(restored.Object, kept, "spec", "entries") // spec is a map, since it has entries.
		}
		// The controller creates an Assignment with no facts for a Cluster that has never reported.
		live := p.findLive(saved)
		if live == nil || (hasField(saved, "spec", "facts") && !hasField(live, "spec", "facts")) {
			writes = append(writes, write{object: restored, exists: live != nil})
		}
	}
	p.addPhase(writes)
}

// planCredentials restores the credentials of the clusters that the hub does not know. Those of any other cluster may
// have been revoked or replaced since the backup.
func (p *planner) planCredentials(live *Environment) {
	savedSecrets := map[string]bool{}
	for _, secret := range p.saved.list(kindSecret) {
		savedSecrets[secret.GetName()] = true
	}
	isKnown := map[string]bool{}
	for _, secret := range live.list(kindSecret) {
		if !savedSecrets[secret.GetName()] {
			isKnown[secret.GetLabels()[enroll.ClusterLabel]] = true
		}
	}
	for _, saved := range p.saved.list(kindCluster) {
		if cluster := p.findLive(saved); cluster != nil && getOrigin(cluster) == getOrigin(saved) {
			isKnown[saved.GetName()] = true
		}
	}
	// The Secrets are last, so that a key that obtains a token has its permissions too.
	for _, kind := range []string{kindServiceAccount, kindRole, kindRoleBinding, kindConfigMap, kindSecret} {
		p.addMissing(slices.DeleteFunc(p.saved.list(kind), func(o *object) bool {
			cluster := o.GetLabels()[enroll.ClusterLabel]
			return cluster == "" || isKnown[cluster]
		}))
	}
}

func (p *planner) planClusters() error {
	reports := map[string]*object{}
	for _, report := range p.saved.list(kindReport) {
		reports[report.GetName()] = report
		if live := p.findLive(report); live != nil && hasField(live, "status") {
			reports[report.GetName()] = live
		}
	}
	var writes []write
	for _, saved := range p.saved.list(kindCluster) {
		live := p.findLive(saved)
		isSameOrigin := live != nil && getOrigin(live) == getOrigin(saved)
		if isSameOrigin && hasField(live, "status") {
			continue
		}
		restored := saved.DeepCopy()
		if err := p.setOfflineStatus(restored, reports[saved.GetName()]); err != nil {
			return err
		}
		if isSameOrigin {
			// A restore was interrupted before it wrote the status.
			restored = newStatusWrite(restored)
		} else if live != nil {
			// The chart, or a person, created it on the new hub.
			restored = fillCluster(live, restored)
		}
		restored.SetAnnotations(labels.Merge(restored.GetAnnotations(), labels.Set{originAnnotation: getOrigin(saved)}))
		writes = append(writes, write{object: restored, exists: live != nil})
	}
	p.addPhase(writes)
	return nil
}

func newStatusWrite(o *object) *object {
	statusOnly := &object{Object: map[string]any{"status": o.Object["status"]}}
	statusOnly.SetGroupVersionKind(o.GroupVersionKind())
	statusOnly.SetNamespace(o.GetNamespace())
	statusOnly.SetName(o.GetName())
	return statusOnly
}

// fillCluster returns the labels, annotations and spec fields of saved that live lacks, and its status unless live is online.
func fillCluster(live, saved *object) *object {
	missing := saved.DeepCopy()
	if isOnline, _, _ := unstructured.NestedBool(live.Object, "status", "online"); isOnline {
		delete(missing.Object, "status")
	}
	for _, path := range [][]string{{"metadata", "labels"}, {"metadata", "annotations"}, {"spec"}} {
		existing, _, _ := unstructured.NestedMap(live.Object, path...)
		for key := range existing {
			unstructured.RemoveNestedField(missing.Object, append(path, key)...)
		}
	}
	return missing
}

// setOfflineStatus marks cluster offline as of report, which may be nil, because a restored Report is no heartbeat.
func (p *planner) setOfflineStatus(cluster, report *object) error {
	var typedCluster v1alpha1.Cluster
	var typedReport v1alpha1.Report
	err := convert(cluster, &typedCluster)
	if err == nil && report != nil {
		err = convert(report, &typedReport)
	}
	if err != nil {
		return err
	}
	status := &typedCluster.Status
	status.Online = false
	if heartbeat := typedReport.Status.Heartbeat; status.LastHeartbeat != heartbeat {
		status.LastHeartbeat = heartbeat
		status.LastContact = nil
		if contact := typedReport.Status.HeartbeatTime(p.now); !contact.IsZero() {
			status.LastContact = new(metav1.NewTime(contact))
		}
	}
	cluster.Object["status"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(status)
	return err
}

// planAuthorities adds the backup's CAs to those of the new hub's issuer. It is last, so agents connect to a complete hub.
func (p *planner) planAuthorities() {
	for _, saved := range p.saved.list(kindSecret) {
		if saved.GetName() != issuer.Name {
			continue
		}
		authorities, _ := saved.Object["data"].(map[string]any)
		live := p.findLive(saved)
		for key := range authorities {
			if live == nil || !hasField(live, "data", key) {
				p.addPhase([]write{{object: saved.DeepCopy(), exists: live != nil}})
				break
			}
		}
	}
}

func hasField(o *object, path ...string) bool {
	_, found, _ := unstructured.NestedFieldNoCopy(o.Object, path...)
	return found
}
