package status

import (
	"context"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/parallel"
)

const (
	// renewalTimeout is how long a Lease, which is renewed every 2 seconds, may stay unchanged before its holder is down.
	renewalTimeout = 7 * time.Second
	// undecidedPollInterval applies until the liveness is known, and decidedPollInterval from then on.
	undecidedPollInterval = 100 * time.Millisecond
	decidedPollInterval   = time.Second
)

// Process is a controller or an agent.
type Process struct {
	name, leaseName, downReason string
}

// The processes whose liveness can be checked.
var (
	Controller = Process{name: "controller", leaseName: v1alpha1.ControllerLeaseName, downReason: ReasonControllerDown}
	Agent      = Process{name: "agent", leaseName: v1alpha1.AgentLeaseName, downReason: ReasonAgentDown}
)

// Liveness says whether the status that a Process has stored is current.
type Liveness struct {
	// Up is true if the process renewed its Lease, and reported no problem, after the check started.
	Up bool `json:"up"`
	// Reason is ReasonControllerDown, ReasonAgentDown or ReasonLeaseUnreadable, and is empty if Up is true.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// HasLease is true if the Lease was read, so the process has run in the namespace.
	HasLease bool `json:"-"`
}

// IsDown reports whether l, which is nil for a process that was not checked, has no evidence that the process runs.
func (l *Liveness) IsDown() bool { return l != nil && !l.Up }

// leaseObserver derives a Liveness from successive reads of a Lease. It compares the Lease's time only with its previous
// value, so no two clocks need to agree. It does no I/O.
type leaseObserver struct {
	process Process
	// renewTime is from the last read. hasRead is false if that failed.
	renewTime time.Time
	hasRead   bool
	// confirmedAt is when a healthy renewal was last observed, or else when the reads started to succeed.
	confirmedAt time.Time
	// liveness is nil until it is known.
	liveness *Liveness
}

// recordRead updates o.liveness with the result of a read that was sent at now.
func (o *leaseObserver) recordRead(lease *coordinationv1.Lease, err error, now time.Time) {
	if err != nil {
		o.hasRead = false
		o.liveness = o.describeReadError(err)
		return
	}
	renewTime := time.Time{}
	if lease.Spec.RenewTime != nil {
		renewTime = lease.Spec.RenewTime.Time
	}
	isRenewed := o.hasRead && !renewTime.Equal(o.renewTime)
	if !o.hasRead {
		o.confirmedAt = now
	}
	o.hasRead = true
	o.renewTime = renewTime
	health := getHealth(lease)
	switch {
	case health == v1alpha1.HealthStopped:
		o.liveness = o.describeDown("it has stopped")
	case isRenewed && health == v1alpha1.HealthOK:
		o.confirmedAt = now
		o.liveness = &Liveness{Up: true, HasLease: true}
	case isRenewed && health == v1alpha1.HealthCannotRead:
		o.liveness = o.describeDown("it cannot read its objects")
	case isRenewed && health == v1alpha1.HealthCannotWrite:
		o.liveness = o.describeDown("it cannot write its objects")
	case now.Sub(o.confirmedAt) < renewalTimeout:
	case health == v1alpha1.HealthStarting:
		o.liveness = o.describeDown("it has not finished starting")
	case o.liveness == nil || o.liveness.Up || o.liveness.Reason == ReasonLeaseUnreadable || !o.liveness.HasLease:
		o.liveness = o.describeDown("it does not renew its Lease")
	}
}

func getHealth(lease *coordinationv1.Lease) v1alpha1.Health {
	if health := lease.Labels[v1alpha1.HealthLabel]; health != "" {
		return v1alpha1.Health(health)
	}
	// A process that publishes no health clears the holder when it stops.
	if ptr.Deref(lease.Spec.HolderIdentity, "") == "" {
		return v1alpha1.HealthStopped
	}
	return v1alpha1.HealthOK
}

func (o *leaseObserver) describeDown(cause string) *Liveness {
	return &Liveness{Reason: o.process.downReason, Message: fmt.Sprintf("the %s is down: %s", o.process.name, cause), HasLease: true}
}

func (o *leaseObserver) describeReadError(err error) *Liveness {
	if apierrors.IsNotFound(err) {
		liveness := o.describeDown("no " + o.process.leaseName + " has run in this namespace")
		liveness.HasLease = false
		return liveness
	}
	cause := err.Error()
	if errors.Is(err, context.DeadlineExceeded) {
		cause = "the API server does not respond"
	}
	if apierrors.IsForbidden(err) {
		cause = fmt.Sprintf("this account needs permission to get the Lease %s (leases.coordination.k8s.io)", o.process.leaseName)
	}
	return &Liveness{Reason: ReasonLeaseUnreadable, Message: fmt.Sprintf("the %s may be down: %s", o.process.name, cause)}
}

// WatchLiveness calls onChange with the first known liveness of the process in namespace and with each change, until ctx
// is done. It polls, so that permission to get one Lease suffices.
func (p Process) WatchLiveness(ctx context.Context, c client.Reader, namespace string, onChange func(*Liveness)) {
	observer := &leaseObserver{process: p}
	for {
		var lease coordinationv1.Lease
		sentAt := time.Now()
		readCtx, cancel := context.WithTimeout(ctx, renewalTimeout)
		err := c.Get(readCtx, client.ObjectKey{Namespace: namespace, Name: p.leaseName}, &lease)
		cancel()
		if ctx.Err() != nil {
			return
		}
		previous := observer.liveness
		observer.recordRead(&lease, err, sentAt)
		if !ptr.Equal(previous, observer.liveness) {
			onChange(observer.liveness)
		}
		interval := decidedPollInterval
		if observer.liveness == nil {
			interval = undecidedPollInterval
		}
		if !parallel.Sleep(ctx, interval) {
			return
		}
	}
}

// CheckLiveness returns the liveness of the process in namespace. It takes up to 2 seconds if the process is up, and up
// to renewalTimeout if it is down.
func (p Process) CheckLiveness(ctx context.Context, c client.Reader, namespace string) *Liveness {
	watchCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	var liveness *Liveness
	p.WatchLiveness(watchCtx, c, namespace, func(first *Liveness) {
		liveness = first
		cancel()
	})
	if liveness == nil {
		return (&leaseObserver{process: p}).describeReadError(ctx.Err())
	}
	return liveness
}
