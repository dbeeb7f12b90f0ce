package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"time"

	"github.com/spf13/cobra"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/controllers/gitsync"
	"lading.dev/lading/pkg/bundle"
	ladingclient "lading.dev/lading/pkg/client"
	"lading.dev/lading/pkg/filewatch"
)

type gitSyncFlags struct {
	kube        kubeFlags
	bundles     bundleFlags
	application applicationFlags
	sign        signFlags
	trust       trustFlags
	targets     targetFlags
	daemon      daemonFlags
	options     gitsync.Options

	webhookAddr, webhookSecretFile string
	once, asImage                  bool
}

func newGitSyncCommand() *cobra.Command {
	var g gitSyncFlags
	cmd := &cobra.Command{
		Use:   "git-sync URL REPOSITORY",
		Short: "Follow a Git branch, and push, sign and deploy the bundles that change",
		Long: `Does for each new commit what lading push and lading deploy do in CI. Whoever can commit to the branch can
have anything signed with the key.

An invalid commit is reported with its hash, changes nothing, and does not block the next. A rollback persists until Git
changes that bundle again. A bundle that is deleted from Git keeps running until lading remove.

With --application, each commit is one revision of one application, and --prune uninstalls what is deleted from Git.`,
		Example: `  lading git-sync https://git.example.com/shop.git registry.example.com/shop --branch main \
    --key cosign.key --cluster-selector env=prod -n lading-system
  lading git-sync git@git.example.com:shop.git registry.example.com/shop --tag stable --path 'apps/*' \
    --ssh-key-file id_ed25519 --known-hosts-file known_hosts --key cosign.key --all-clusters --once`,
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error { return g.run(cmd, args[0], args[1]) },
	}
	g.bind(cmd)
	return cmd
}

func (g *gitSyncFlags) bind(cmd *cobra.Command) {
	g.kube.addFlags(cmd)
	g.bundles.addFlags(cmd)
	g.application.addFlags(cmd)
	g.sign.addSignerFlags(cmd)
	addPreviousSignerFlags(cmd, &g.trust)
	g.targets.addFlags(cmd)
	addConfirmationFlags(cmd, &g.options.Retarget, &g.options.ChangeRepository)
	g.daemon.addFlags(cmd)
	flags := cmd.Flags()
	remote := &g.options.Remote
	flags.StringVar(&remote.Branch, "branch", "", "branch to follow (default: the repository's own default)")
	flags.StringVar(&remote.Tag, "tag", "", "tag to follow")
	flags.StringVar(&remote.Username, "git-username", "", "user for HTTPS")
	flags.StringVar(&remote.PasswordFile, "git-password-file", "", "`file` holding the password or token for HTTPS")
	flags.StringVar(&remote.CAFile, "git-ca-file", "", "PEM `file` of CAs to trust for the Git server, besides the system's")
	flags.StringVar(&remote.SSHKeyFile, "ssh-key-file", "", "private key `file` for SSH (default: the SSH agent's)")
	flags.StringVar(&remote.KnownHostsFile, "known-hosts-file", "", "`file` that lists the SSH server's host key (default: ~/.ssh/known_hosts)")
	flags.DurationVar(&g.options.Interval, "interval", time.Minute, "time between polls")
	flags.DurationVar(&g.options.Timeout, "timeout", 10*time.Minute, "maximum time to fetch, read and push one commit")
	flags.StringVar(&g.webhookAddr, "webhook-addr", "", "poll immediately when the Git host calls this address")
	flags.StringVar(&g.webhookSecretFile, "webhook-secret-file", "", "`file` holding the secret that authenticates the Git host")
	flags.BoolVarP(&g.options.ConfirmPrune, "yes", "y", false, "allow a commit to prune more than half of the application's members")
	flags.BoolVar(&g.options.SignIntents, "sign-intents", false, "also sign a deployment intent for each deploy, with the same key")
	flags.BoolVar(&g.once, "once", false, "sync the current commit and exit, with status 1 if it fails")
	flags.BoolVar(&g.asImage, "as-image", false, "use only a container image's media types, for registries that reject other artifacts")
	cmd.MarkFlagsMutuallyExclusive("branch", "tag")
	cmd.MarkFlagsMutuallyExclusive("once", "webhook-addr")
	cmd.MarkFlagsRequiredTogether("webhook-addr", "webhook-secret-file")
}

// buildOptions returns the options for syncing the Git repository at url to the OCI repository.
func (g *gitSyncFlags) buildOptions(cmd *cobra.Command, url, repository string) (options gitsync.Options, err error) {
	options = g.options
	options.Remote.URL = url
	options.Paths = g.bundles.options.Paths
	options.Registerer = metrics.Registry
	options.AddAdvice = addGitSyncAdvice
	options.Application = g.application.name
	options.Prune = g.application.prune
	if err := g.application.validate(cmd); err != nil {
		return options, err
	}
	if options.Repository, err = registry.ParseRepository(repository); err != nil {
		return options, err
	}
	name := cmp.Or(g.bundles.options.Name, path.Base(options.Repository))
	options.Name = name
	if g.asImage {
		options.FormatOptions = append(options.FormatOptions, format.AsImage())
	}
	if options.Targets, err = g.targets.parseTargets(); err != nil {
		return options, err
	}
	if options.Signer, err = g.sign.loadSigner(cmd); err != nil {
		return options, err
	}
	if g.trust.isSet() {
		options.Policy, err = g.trust.loadPolicy()
		if err != nil {
			return options, err
		}
	}
	if options.HubClient, options.Namespace, err = g.kube.newClient(); err != nil {
		return options, err
	}
	if options.Deployer, err = g.kube.newDeployer(options.HubClient); err != nil {
		return options, err
	}
	if options.EventSink, err = g.newEventSink(); err != nil {
		return options, err
	}
	// A new client for each commit picks up rotated registry credentials.
	options.NewRegistryClient = func() (*registry.Client, error) { return registry.NewClient(g.bundles.registry.options) }
	options.ReadBundles = func(ctx context.Context, client *registry.Client, dir string) ([]*format.Bundle, error) {
		readOptions := g.bundles.options
		readOptions.Name = name
		readOptions.Warn = func(problem bundle.Problem) { slog.Warn(gitsync.TrimCheckoutDir(problem.String(), dir)) }
		return g.bundles.readWithOptions(ctx, client, dir, readOptions)
	}
	return options, nil
}

func (g *gitSyncFlags) newEventSink() (record.EventSink, error) {
	config, _, err := g.kube.Load()
	if err != nil {
		return nil, err
	}
	core, err := typedcorev1.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &typedcorev1.EventSinkImpl{Interface: core.Events("")}, nil
}

func (g *gitSyncFlags) run(cmd *cobra.Command, url, repository string) error {
	ctx := cmd.Context()
	g.daemon.startLogging(cmd)
	options, err := g.buildOptions(cmd, url, repository)
	if err != nil {
		return err
	}
	syncer, err := gitsync.New(options)
	if err != nil {
		return err
	}
	if g.once {
		return syncer.SyncOnce(ctx)
	}
	if g.webhookAddr != "" {
		if err := g.serveWebhook(ctx, syncer); err != nil {
			return err
		}
	}
	// The pod stays ready while a commit fails, because the webhook for the fix must reach it.
	if err := g.daemon.serveEndpoints(ctx, func(context.Context) error { return nil }); err != nil {
		return err
	}
	slog.Info("Started git-sync", "version", version, "url", url, "name", options.Name, "signer", options.Signer.String())
	syncer.Run(ctx)
	return nil
}

func (g *gitSyncFlags) serveWebhook(ctx context.Context, syncer *gitsync.Syncer) error {
	load := func(read filewatch.ReadFile) ([]byte, error) {
		return gitsync.ReadWebhookSecret(read, g.webhookSecretFile)
	}
	getSecret, err := filewatch.Watch(ctx, load, filewatch.Options{Name: "webhook secret"})
	if err != nil {
		return err
	}
	return serveInBackground(ctx, g.webhookAddr, "--webhook-addr", gitsync.NewWebhookHandler(getSecret, syncer.TriggerPoll))
}

// addGitSyncAdvice is addAdvice for a command that always has a key.
func addGitSyncAdvice(err error) error {
	if errors.Is(err, ladingclient.ErrKeyRequired) {
		return fmt.Errorf("%w; pass --sign-intents", err)
	}
	return addAdvice(err)
}
