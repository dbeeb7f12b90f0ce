// Package agent runs the release controller of one cluster, and its hub sync or channel controller, under one Lease.
package agent

import (
	"cmp"
	"context"
	"log/slog"

	"golang.org/x/sync/errgroup"

	"lading.dev/lading/controllers/agent/channel"
	"lading.dev/lading/controllers/agent/hubsync"
	"lading.dev/lading/controllers/agent/intent"
	"lading.dev/lading/controllers/agent/release"
	"lading.dev/lading/controllers/internal/leader"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/parallel"
)

// Options configure an Agent.
type Options struct {
	// Release configures the release controller. Its Config and Namespace are the agent's own.
	Release release.Options
	// HubKubeconfig is the path of the hub credential, or empty for a cluster with no hub.
	HubKubeconfig string
	// IsBootstrap means that HubKubeconfig is an enrollment token.
	IsBootstrap bool
	// HubSync configures the hub sync controller. New sets its Local, Namespace, CanReport and AddAdvice.
	HubSync hubsync.Options
	// Channel, if set, configures the channel controller. Only its Repository, Name and Interval are read.
	Channel *channel.Options
	// Intents configures the check of deployment intents. Only its Environment and RequireIntents are read.
	Intents intent.Options
	// AddAdvice, if set, wraps the errors of the Lease and of the hub connection before they are logged.
	AddAdvice func(error) error
}

// Agent is one replica of a cluster's agent.
type Agent struct {
	options  Options
	holder   string
	unlock   func()
	lease    *leader.Lease
	releases *release.Controller
	handover *handover
	// channel is nil if the agent follows none.
	channel *channel.Controller
}

// New returns an Agent and registers its metrics. It sends no request. The caller must call Close.
func New(options Options) (*Agent, error) {
	holder, unlock := leader.AcquireIdentity(options.Release.StateDir)
	// GetHealth is called only in Run, after releases is set.
	var releases *release.Controller
	handover := &handover{identity: holder, stateDir: options.Release.StateDir, contact: contactPending, err: errHandoverPending}
	lease, err := leader.New(leader.Options{
		Config: options.Release.Config, Namespace: options.Release.Namespace, Name: v1alpha1.AgentLeaseName,
		Identity: holder, GetHealth: func() v1alpha1.Health { return releases.GetHealth() }, AddAdvice: options.AddAdvice,
		GetLabels: handover.getLeaseLabels,
	})
	if err != nil {
		unlock()
		return nil, err
	}
	options.Release.Config = lease.Fence(options.Release.Config)
	options.HubSync.AddAdvice = options.AddAdvice
	// A replica that has lost the Lease would look like a duplicate of its successor. A release controller that cannot
	// read or write leaves an outdated status, so the cluster must go offline on the hub.
	options.HubSync.CanReport = func() bool { return lease.IsHeld() && releases.GetHealth() == v1alpha1.HealthOK }
	options.HubSync.Local = options.Release.Config
	options.HubSync.Namespace = options.Release.Namespace
	intents, err := intent.NewGate(intent.Options{
		Config: options.Release.Config, Namespace: options.Release.Namespace, Source: options.Release.Source, GetFacts: options.Release.Facts.Get,
		Environment: options.Intents.Environment, RequireIntents: options.Intents.RequireIntents,
	})
	if err != nil {
		unlock()
		return nil, err
	}
	options.HubSync.Intents = intents
	options.Release.RequiresIntent = intents.RequiresIntent
	options.Release.SiteHoldChanged = parallel.NewSignal()
	options.HubSync.SiteHoldChanged = options.Release.SiteHoldChanged
	options.HubSync.GetSiteHold = func() string { return releases.GetSiteHold() }
	options.Release.AcceptExpansion = intents.AcceptExpansion
	releases, err = release.New(options.Release)
	if err != nil {
		unlock()
		return nil, err
	}
	follower, err := newChannelController(options, intents, handover.recordContact)
	if err != nil {
		unlock()
		return nil, err
	}
	return &Agent{options: options, holder: holder, unlock: unlock, lease: lease, releases: releases, handover: handover, channel: follower}, nil
}

// newChannelController returns nil if options has no channel.
func newChannelController(options Options, intents *intent.Gate, onPoll func(error)) (*channel.Controller, error) {
	if options.Channel == nil {
		return nil, nil
	}
	return channel.New(channel.Options{
		Repository: options.Channel.Repository, Name: options.Channel.Name, Interval: options.Channel.Interval,
		Cluster: options.HubSync.Cluster, Version: options.HubSync.Version, Intents: intents, OnPoll: onPoll,
		Config: options.Release.Config, Namespace: options.Release.Namespace, Source: options.Release.Source, Registerer: options.Release.Registerer,
	})
}

// Close unlocks the state directory.
func (a *Agent) Close() { a.unlock() }

// CheckReady returns why the agent cannot reconcile, or nil. A replica that waits for the Lease is ready,
// or a rolling update would never stop the replica that holds it, unless it would lose the hub.
func (a *Agent) CheckReady(ctx context.Context) error {
	if err := a.releases.CheckReady(ctx); err != nil {
		return err
	}
	return cmp.Or(a.lease.Err(), a.handover.checkReady())
}

// NotifyConfigChanged verifies and resolves every Release again.
// Call it when the trust policy, the mirrors or the decryption keys have changed.
func (a *Agent) NotifyConfigChanged() {
	a.releases.NotifyConfigChanged()
	if a.channel != nil {
		a.channel.NotifyConfigChanged()
	}
}

// Run runs the controllers while this replica holds the Lease, until ctx is done.
func (a *Agent) Run(ctx context.Context) error {
	slog.Info("Started the agent", "version", a.options.HubSync.Version, "server", a.options.Release.Config.Host,
		"namespace", a.options.Release.Namespace, "holder", a.holder)
	startHub, err := a.prepareHub(ctx)
	if err != nil {
		return err
	}
	a.handover.wait(ctx, a.lease)
	return a.lease.Run(ctx, func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		startHub(ctx, group)
		if a.channel == nil {
			group.Go(func() error {
				if err := channel.ClearStatus(ctx, a.options.Release.Config, a.options.Release.Namespace); err != nil && ctx.Err() == nil {
					slog.Warn("Failed to clear the status of a previous channel", "error", err)
				}
				return nil
			})
		}
		group.Go(func() error { return a.releases.Run(ctx) })
		return group.Wait()
	})
}
