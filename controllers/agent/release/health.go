package release

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"lading.dev/lading/controllers/internal/unmanaged"
	"lading.dev/lading/pkg/api/v1alpha1"
)

// GetHealth returns whether the status of the Releases is current. It sends no request.
func (c *Controller) GetHealth() v1alpha1.Health {
	c.mutex.Lock()
	readinessErr := c.readinessErr
	c.mutex.Unlock()
	if readinessErr != nil {
		return v1alpha1.HealthCannotRead
	}
	index := c.index.Load()
	if index == nil {
		return v1alpha1.HealthStarting
	}
	select {
	case <-index.listed:
	default:
		return v1alpha1.HealthStarting
	}
	if failures := c.writeFailures.Load(); failures != nil && !failures.IsEmpty() {
		return v1alpha1.HealthCannotWrite
	}
	return v1alpha1.HealthOK
}

// trackWriteFailures wraps the reconciler of a new term, whose only errors are failed status writes, for GetHealth.
func (c *Controller) trackWriteFailures(reconcileRelease reconcileFunc) reconcileFunc {
	failures := &unmanaged.WriteFailures{}
	c.writeFailures.Store(failures)
	return func(ctx context.Context, name string, detach func()) (reconcile.Result, error) {
		result, err := reconcileRelease(ctx, name, detach)
		failures.Record(name, err)
		return result, err
	}
}
