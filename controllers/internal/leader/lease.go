// Package leader elects one active agent per cluster and one active controller per hub. Unlike the leader election of
// a controller-runtime manager, it runs for the Lease again after losing it, and it fences writes.
package leader

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/go-logr/logr"
	coordinationapi "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"

	"lading.dev/lading/pkg/api/v1alpha1"
)

const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	retryPeriod   = 2 * time.Second
)

// Options configure a Lease.
type Options struct {
	Config *rest.Config
	// Namespace and Name identify the Lease object.
	Namespace, Name string
	// Identity is this process's holder identity. If the Lease object has it already, the Lease is acquired at once.
	Identity string
	// Annotations are set with each write of the Lease.
	Annotations map[string]string
	// GetHealth returns the health to publish with each renewal.
	GetHealth func() v1alpha1.Health
	// GetLabels, if set, returns further labels to publish with each renewal.
	GetLabels func() map[string]string
	// AddAdvice, if set, wraps each *AccessError before it is logged or returned by Err.
	AddAdvice func(error) error
}

// Lease is one process's participation in a leader election.
type Lease struct {
	lock *observedLock
}

// New returns a Lease. It sends no request.
func New(options Options) (*Lease, error) {
	client, err := coordinationv1.NewForConfig(options.Config)
	if err != nil {
		return nil, fmt.Errorf("create a Lease client for %s: %w", options.Config.Host, err)
	}
	lock := &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: options.Namespace, Name: options.Name},
		Client:     annotatingClient{LeaseInterface: client.Leases(options.Namespace), annotations: options.Annotations},
		LockConfig: resourcelock.ResourceLockConfig{Identity: options.Identity},
	}
	return &Lease{lock: &observedLock{LeaseLock: lock, getHealth: options.GetHealth, getLabels: options.GetLabels, addAdvice: options.AddAdvice}}, nil
}

// Run calls lead each time it acquires the Lease, until ctx is done or lead returns an error. The context of lead is
// canceled when the Lease is lost or ctx is done. The Lease is held until lead returns, and is then released so that
// a successor does not wait for it to expire.
func (l *Lease) Run(ctx context.Context, lead func(context.Context) error) error {
	for ctx.Err() == nil {
		if err := l.runTerm(ctx, lead); err != nil {
			return err
		}
	}
	return nil
}

func (l *Lease) runTerm(ctx context.Context, lead func(context.Context) error) error {
	acquired := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: l.lock, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(leaseCtx context.Context) { acquired <- leaseCtx },
			OnStoppedLeading: func() {},
			OnNewLeader: func(holder string) {
				if holder != "" && holder != l.lock.Identity() {
					slog.Info("Waiting for the lease", "lease", l.lock.Describe(), "holder", holder)
				}
			},
		},
	})
	if err != nil {
		return err
	}
	// The elector would log every failed attempt. observedLock logs each distinct error once.
	electorCtx, stopElector := context.WithCancel(klog.NewContext(context.WithoutCancel(ctx), logr.Discard()))
	var group sync.WaitGroup
	group.Go(func() { elector.Run(electorCtx) })
	defer group.Wait()
	defer stopElector()
	select {
	case <-ctx.Done():
		return nil
	case leaseCtx := <-acquired:
		slog.Info("Acquired the lease", "lease", l.lock.Describe())
		termCtx, cancelTerm := context.WithCancel(ctx)
		defer cancelTerm()
		stopAfterFunc := context.AfterFunc(leaseCtx, cancelTerm)
		defer stopAfterFunc()
		err := lead(termCtx)
		if leaseCtx.Err() != nil {
			slog.Warn("Lost the lease; the controllers are stopped until it is acquired again", "lease", l.lock.Describe())
		}
		return err
	}
}

// Read returns the Lease object, or nil if it does not exist. It also updates the result of Err.
func (l *Lease) Read(ctx context.Context) (*coordinationapi.Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, renewDeadline)
	defer cancel()
	object, err := l.lock.Client.Leases(l.lock.LeaseMeta.Namespace).Get(ctx, l.lock.LeaseMeta.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		object = nil
		err = nil
	}
	l.lock.recordResult(err)
	return object, err
}

// Err returns why the Lease cannot be read or written, or nil. Another process holding it is not an error.
func (l *Lease) Err() error { return l.lock.getError() }
