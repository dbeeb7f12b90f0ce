package main

import (
	"context"
	"io"
	"log"
	"os"
	"runtime"
	"runtime/debug"
	"sync/atomic"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"lading.dev/lading/controllers/agent"
	"lading.dev/lading/controllers/agent/hubsync"
	"lading.dev/lading/controllers/agent/intent"
	"lading.dev/lading/controllers/agent/release"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/filewatch"
	"lading.dev/lading/pkg/render"
	"lading.dev/lading/pkg/render/sops"
)

// agentFlags are the flags of lading agent.
type agentFlags struct {
	kube       kubeFlags
	trust      trustFlags
	source     sourceFlags
	daemon     daemonFlags
	link       hubFlags
	follow     followFlags
	facts      agentFactsFlags
	intents    intent.Options
	ageKeyFile string
	options    release.Options
}

func newAgentCommand() *cobra.Command {
	var flags agentFlags
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Pull, verify and deploy the bundles of one cluster",
		Long: `Runs the Releases in its namespace as Helm releases, and watches their health and drift.
It deploys only what the given keys or trust policy accept, and does not start without either.

With --hub-kubeconfig it also takes Releases from a hub and reports back. It keeps working while the hub is unreachable.
With --bootstrap-kubeconfig it first enrolls as --cluster, and keeps its own credential in the Secret lading-agent-credential.
With --channel it takes Releases from a channel in a registry, in place of a hub.

--cluster, --label and --values-file are the facts that bundles' customizations and templates read. They override the hub's.`,
		Example: `  lading agent -n lading-system --public-key cosign.pub --cache-dir /var/cache/lading --label env=prod
  lading agent -n lading-system --trust trust.yaml --cache-dir /var/cache/lading \
    --hub-kubeconfig hub.kubeconfig --cluster store-17`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			flags.startLogging(cmd)
			lowerPeakMemory()
			return flags.run(cmd.Context())
		},
	}
	flags.kube.addFlags(cmd)
	flags.trust.addFlags(cmd)
	flags.source.addFlags(cmd)
	flags.daemon.addFlags(cmd)
	flags.link.addFlags(cmd)
	flags.follow.addFlags(cmd)
	flags.facts.addFlags(cmd)
	cmd.Flags().StringVar(&flags.ageKeyFile, "sops-age-key", "", "`file` of age keys that decrypt SOPS files, except for signers with a serviceAccount; reloaded when it changes")
	cmd.Flags().IntVar(&flags.options.Workers, "workers", 32, "number of releases reconciled concurrently; one that waits for a hook or a pull does not count")
	cmd.Flags().StringVar(&flags.intents.Environment, "environment", "", "accept only deployment intents for this environment `name` (default: the hub's namespace, or the channel's name)")
	cmd.Flags().BoolVar(&flags.intents.RequireIntents, "require-intents", false, "require a deployment intent for every name from the hub, not only for those that have had one")
	addRenderLimitFlags(cmd)
	return cmd
}

// lowerPeakMemory trades CPU time for a lower peak of memory during a burst of deploys.
func lowerPeakMemory() {
	// The agent itself, and often the API server, need one core during a deploy.
	render.Workers.SetConcurrency(runtime.GOMAXPROCS(0) - 1)
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
}

// startLogging starts the JSON log, and discards the standard logger's output:
// Helm prints the values that it cannot merge to that logger, and they may be secret.
func (a *agentFlags) startLogging(cmd *cobra.Command) {
	a.daemon.startLogging(cmd)
	// This must follow slog.SetDefault, which redirects the standard logger to the JSON log.
	log.SetOutput(io.Discard)
}

func (a *agentFlags) run(ctx context.Context) error {
	if err := a.link.validate(); err != nil {
		return err
	}
	followed, err := a.follow.parseOptions(a.link.getKubeconfig() != "")
	if err != nil {
		return err
	}
	var started atomic.Pointer[agent.Agent]
	onConfigChange := func() {
		if replica := started.Load(); replica != nil {
			replica.NotifyConfigChanged()
		}
	}
	options, err := a.watchConfigFiles(ctx, onConfigChange)
	if err != nil {
		return err
	}
	options.Config, options.Namespace, err = a.kube.Load()
	if err != nil {
		return err
	}
	options.Registerer = metrics.Registry
	replica, err := agent.New(agent.Options{
		Release:       options,
		HubKubeconfig: a.link.getKubeconfig(),
		IsBootstrap:   a.link.bootstrapKubeconfig != "",
		HubSync:       hubsync.Options{Cluster: a.link.cluster, Heartbeat: a.link.heartbeat, Version: version, Registerer: metrics.Registry},
		Channel:       followed,
		Intents:       a.intents,
		AddAdvice:     addAdvice,
	})
	if err != nil {
		return err
	}
	defer replica.Close()
	started.Store(replica)
	if err := a.daemon.serveEndpoints(ctx, replica.CheckReady); err != nil {
		return err
	}
	return replica.Run(ctx)
}

// watchConfigFiles loads the cluster facts, the trust policy, the mirrors and the age keys, and calls onChange whenever one of them is reloaded.
func (a *agentFlags) watchConfigFiles(ctx context.Context, onChange func()) (release.Options, error) {
	options := a.options
	options.StateDir = a.source.options.CacheDir
	loadFacts := func(read filewatch.ReadFile) (*v1alpha1.AgentFacts, error) {
		return a.facts.loadFacts(a.link.cluster, read)
	}
	getFacts, err := filewatch.Watch(ctx, loadFacts, filewatch.Options{Name: "cluster facts", OnChange: onChange})
	if err != nil {
		return options, err
	}
	options.Facts = release.FactsOptions{Get: getFacts, HasHub: a.link.hasHub(), AddAdvice: addAdvice}
	var signerKeys atomic.Pointer[sops.Keyring]
	policy, err := a.trust.watchPolicy(ctx, &signerKeys, onChange)
	if err != nil {
		return options, err
	}
	options.Source, err = a.source.openSource(ctx, policy, onChange)
	if err != nil {
		return options, err
	}
	getAgentKeys := func() *sops.Keys { return nil }
	if a.ageKeyFile != "" {
		load := func(read filewatch.ReadFile) (*sops.Keys, error) { return sops.ReadKeys(read, a.ageKeyFile) }
		getAgentKeys, err = filewatch.Watch(ctx, load, filewatch.Options{Name: "age keys", OnChange: onChange})
	}
	options.GetAgeKeys = func() release.AgeKeys { return release.AgeKeys{Agent: getAgentKeys(), Signers: *signerKeys.Load()} }
	return options, err
}
