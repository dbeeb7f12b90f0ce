// Package gitsync polls a Git branch or tag, and pushes, signs and deploys the bundles that each commit changes.
package gitsync

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/artifacts/signature"
	"lading.dev/lading/artifacts/trust"
	"lading.dev/lading/pkg/api/v1alpha1"
	ladingclient "lading.dev/lading/pkg/client"
	"lading.dev/lading/pkg/parallel"
)

// Options configure a Syncer.
type Options struct {
	// Name distinguishes this Syncer's Bundles from those of other Syncers in Namespace.
	Name   string
	Remote Remote
	// Paths are the patterns of the directories that ReadBundles searches. If empty, it searches all.
	Paths []string
	// ReadBundles returns the bundles of the checkout in dir.
	ReadBundles func(ctx context.Context, client *registry.Client, dir string) ([]*format.Bundle, error)

	// NewRegistryClient is called once for each build of a commit.
	NewRegistryClient func() (*registry.Client, error)
	// Repository is the OCI repository that bundles are pushed to.
	Repository    string
	FormatOptions []format.Option
	// Application, if set, is the name of the one application that each commit is delivered as. Prune is that of its index.
	Application string
	Prune       bool
	Signer      *signature.Signer

	// HubClient writes the Bundles in Namespace, and EventSink the Events.
	HubClient client.Client
	EventSink record.EventSink
	Namespace string
	// Deployer is registered in Repository with each commit, so that gc knows about the hub.
	Deployer ladingclient.Deployer
	// Targets, if not empty, replace each Bundle's own targets.
	Targets []v1alpha1.Target
	// Retarget, ChangeRepository and ConfirmPrune are the DeployOptions of those names.
	Retarget, ChangeRepository, ConfirmPrune bool

	// SignIntents signs a deployment intent with Signer for each deploy. Policy, if set, verifies those of other signers.
	SignIntents bool
	Policy      *trust.Policy

	// Interval is the time between polls.
	Interval time.Duration
	// Timeout bounds the build of one commit and, separately, its deploy.
	Timeout time.Duration

	// Registerer receives the Syncer's metrics.
	Registerer prometheus.Registerer
	// AddAdvice is applied to each error before it is written to the log and to an Event.
	AddAdvice func(error) error
}

// Syncer deploys the commits of one Remote.
type Syncer struct {
	options     Options
	metrics     *metrics
	pollTrigger parallel.Signal
	// published maps a bundle name to the registry.Reference that this process last pushed and signed.
	published sync.Map
}

// New validates options and returns a Syncer. It sends no request.
func New(options Options) (*Syncer, error) {
	if options.Interval <= 0 || options.Timeout <= 0 {
		return nil, fmt.Errorf("the interval (%s) and the timeout (%s) must be above zero", options.Interval, options.Timeout)
	}
	if err := options.Remote.validate(); err != nil {
		return nil, err
	}
	return &Syncer{options: options, metrics: newMetrics(options.Registerer), pollTrigger: parallel.NewSignal()}, nil
}

// TriggerPoll makes Run poll immediately. Concurrent triggers are coalesced.
func (s *Syncer) TriggerPoll() { s.pollTrigger.Notify() }

// SyncOnce builds and deploys the current commit. It waits for its Events to be written before it returns.
func (s *Syncer) SyncOnce(ctx context.Context) error {
	head, err := s.options.Remote.resolveHead(ctx)
	if err != nil {
		return err
	}
	reporter := newReporter(s.options)
	defer reporter.close(ctx)
	return s.deployAndReport(ctx, s.buildCommit(ctx, head), reporter)
}

// Run polls and syncs until ctx is done. It reports and retries all failures.
func (s *Syncer) Run(ctx context.Context) {
	reporter := newReporter(s.options)
	defer reporter.close(ctx)
	loop := &pollLoop{syncer: s, reporter: reporter, finished: make(chan *attempt)}
	loop.run(ctx)
}

// deployAndReport deploys build unless it failed, and reports the result.
func (s *Syncer) deployAndReport(ctx context.Context, build buildResult, reporter *reporter) error {
	var result deployResult
	err := build.err
	if err == nil {
		result, err = s.deployArtifacts(ctx, build.commit, build.artifacts)
		if err != nil {
			// No Bundle refers to what was pushed, so gc may remove it before a retry succeeds.
			s.published.Clear()
		}
	}
	if err != nil {
		err = fmt.Errorf("commit %s: %w", build.commit, err)
		reporter.reportFailure(ctx, reasonCommitFailed, err)
		return err
	}
	reporter.reportSynced(build.commit, result)
	return nil
}
