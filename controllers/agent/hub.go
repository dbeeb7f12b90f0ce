package agent

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"lading.dev/lading/controllers/agent/credential"
	"lading.dev/lading/controllers/agent/hubsync"
)

// startHubFunc starts, in group, the goroutines that talk to the hub, or follow the channel, during one lease term.
type startHubFunc func(ctx context.Context, group *errgroup.Group)

// prepareHub loads the hub's kubeconfig, and reloads it until ctx is done. It sends no request.
func (a *Agent) prepareHub(ctx context.Context) (startHubFunc, error) {
	if a.channel != nil {
		// Only the channel could undo an upgrade that loses it, so it takes the hub's place in the handover too.
		a.handover.checkHub = a.channel.CheckChannel
		return func(ctx context.Context, group *errgroup.Group) {
			group.Go(func() error {
				a.channel.Run(ctx)
				return nil
			})
		}, nil
	}
	if a.options.HubKubeconfig == "" {
		a.handover.setContact(contactNoHub)
		return func(context.Context, *errgroup.Group) {}, nil
	}
	store, err := credential.NewSecretStore(a.options.Release.Config, a.options.Release.Namespace)
	if err != nil {
		return nil, fmt.Errorf("create a Secret client for %s: %w", a.options.Release.Config.Host, err)
	}
	manager, err := credential.New(ctx, credential.Options{
		Path: a.options.HubKubeconfig, IsBootstrap: a.options.IsBootstrap, Cluster: a.options.HubSync.Cluster, Store: store,
	})
	if err != nil {
		return nil, err
	}
	a.handover.checkHub = manager.CheckHub
	options := a.options.HubSync
	options.OnContact = func(err error) {
		a.handover.recordContact(err)
		if err != nil {
			manager.RecordFailure()
		}
	}
	hubSync, err := hubsync.NewReconnecting(manager.GetConfig, manager.Changed(), options)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, group *errgroup.Group) {
		group.Go(func() error { return hubSync.Run(ctx) })
		group.Go(func() error {
			manager.Run(ctx, a.handover.recordContact)
			return nil
		})
	}, nil
}
