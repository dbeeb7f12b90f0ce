package hubsync

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/pkg/api/v1alpha1"
)

const (
	// patchRetryDelay is how long heartbeats are whole Reports after the hub has refused a patch.
	patchRetryDelay = time.Hour
	// longWatchTimeout lets a hung watch be detected within the hub's default offline timeout of 3 minutes.
	longWatchTimeout = 2 * time.Minute
)

// computeWatchTimeout returns the timeout of the Assignment's watch. A renewal costs about as many bytes as a heartbeat,
// and as much of the hub's CPU time.
func computeWatchTimeout(heartbeatInterval time.Duration) time.Duration {
	return max(heartbeatInterval/2, min(2*heartbeatInterval, longWatchTimeout))
}

// storeReport writes the status of updated, and sets its resource version. If only the heartbeat differs from r.stored,
// it sends only that, so the traffic of an idle cluster does not depend on the size of its Report.
func (r *reporter) storeReport(ctx context.Context, updated *v1alpha1.Report) error {
	patched := r.stored.Status
	patched.Heartbeat = updated.Status.Heartbeat
	if time.Now().Before(r.patchAfter) || !equality.Semantic.DeepEqual(patched, updated.Status) {
		return r.hub.Status().Update(ctx, updated)
	}
	err := r.patchHeartbeat(ctx, updated)
	if _, isRefused := errors.AsType[*apierrors.StatusError](err); !isRefused || apierrors.IsConflict(err) || apierrors.IsTooManyRequests(err) {
		return err
	}
	// The cluster's Role, or a proxy, may allow only an update.
	if err := r.hub.Status().Update(ctx, updated); err != nil {
		return err
	}
	r.patchAfter = time.Now().Add(patchRetryDelay)
	return nil
}

// patchHeartbeat fails with a conflict unless the Report has report's resource version, so a heartbeat never renews
// states that another writer has stored. The response has only the metadata.
func (r *reporter) patchHeartbeat(ctx context.Context, report *v1alpha1.Report) error {
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":{"heartbeat":%q}}`, report.ResourceVersion, report.Status.Heartbeat)
	response := &metav1.PartialObjectMetadata{Namespace: report.Namespace, Name: report.Name}
	response.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("Report"))
	if err := r.hub.Status().Patch(ctx, response, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return err
	}
	report.ObjectMeta = response.ObjectMeta
	return nil
}
