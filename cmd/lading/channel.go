package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/opencontainers/go-digest"
	"github.com/spf13/cobra"

	"lading.dev/lading/artifacts/channel"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/artifacts/transfer"
	"lading.dev/lading/cmd/lading/internal/enroll"
	ladingclient "lading.dev/lading/pkg/client"
	"lading.dev/lading/pkg/text"
)

func newChannelCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "channel",
		Short: "Deploy through a registry, to agents that have no hub",
		Example: `  lading channel publish registry.example.com/shop:prod $(cat refs.txt) --key cosign.key
  lading channel show registry.example.com/shop:prod`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newChannelPublishCommand(), newChannelRemoveCommand(), newChannelShowCommand())
	return cmd
}

// channelWriteFlags are shared by the commands that sign a channel's entries.
type channelWriteFlags struct {
	registries registryFlags
	signing    signFlags
	trust      trustFlags
	output     outputFlag
}

func (f *channelWriteFlags) addFlags(cmd *cobra.Command) {
	f.registries.addFlags(cmd)
	f.signing.addSignerFlags(cmd)
	f.trust.addFlags(cmd)
	f.output.addFlags(cmd)
	cmd.Flags().Lookup("public-key").Usage = "PEM `file` of the other publishers' public keys, whose entries may be continued (repeatable)"
}

// openChannel returns the channel at reference, and the options with which to sign its entries.
func (f *channelWriteFlags) openChannel(cmd *cobra.Command, client *registry.Client, reference string) (opened *channel.Channel, options channel.PublishOptions, err error) {
	ref, err := channel.ParseReference(reference)
	if err != nil {
		return nil, options, err
	}
	if f.trust.isSet() {
		options.Policy, err = f.trust.loadPolicy()
		if err != nil {
			return nil, options, err
		}
	}
	options.Signer, err = f.signing.loadSigner(cmd)
	if err != nil {
		return nil, options, err
	}
	opened, err = channel.Open(client, ref)
	return opened, options, err
}

// publishedEntry is one name in the output of channel publish and channel remove.
type publishedEntry struct {
	Name    string             `json:"name"`
	Changed bool               `json:"changed"`
	Digest  digest.Digest      `json:"digest,omitempty"`
	Intent  registry.Reference `json:"intent"`
}

func (f *channelWriteFlags) printPublished(cmd *cobra.Command, repository string, results []channel.Published) error {
	entries := make([]publishedEntry, len(results))
	for i, result := range results {
		intent := result.Entry.Intent
		entries[i] = publishedEntry{
			Name: intent.Name, Changed: result.Entry != result.Verified, Digest: intent.Digest,
			Intent: registry.Reference{Repository: repository, Digest: result.Entry.Listed.Intent},
		}
		for _, other := range result.Others {
			if other.Listed.Sequence >= intent.Sequence {
				fmt.Fprintf(cmd.ErrOrStderr(), "Warning: %s had the unverified entry %.19s with a higher sequence. It was dropped; a cluster that has accepted it refuses yours until it stops trusting that signer.\n",
					intent.Name, other.Listed.Intent)
			}
		}
	}
	return f.output.print(cmd, entries, func(w io.Writer) {
		for i, entry := range entries {
			action := "published"
			if !entry.Changed {
				action = "unchanged"
			}
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", entry.Name, action, formatIntentRevision(results[i].Entry.Intent), entry.Intent)
		}
	})
}

type channelPublishCommand struct {
	flags            channelWriteFlags
	targets          targetFlags
	options          ladingclient.ChannelOptions
	removeUntargeted bool
}

func newChannelPublishCommand() *cobra.Command {
	var p channelPublishCommand
	cmd := &cobra.Command{
		Use:   "publish REPOSITORY:CHANNEL REF...",
		Short: "Sign and publish what a channel's clusters should run",
		Long: `Sign a deployment intent for each bundle or application, and make it the channel's entry of that name. The channel's name
is the intent's environment. Other entries stay. A REF in another repository is copied to REPOSITORY first.

A new name targets every cluster that follows the channel. An existing one keeps its targets unless new ones are given.
Targets match the agent's own --cluster and --label. To roll back, publish the earlier REF again.`,
		Example: `  lading channel publish registry.example.com/shop:prod $(cat refs.txt) --key cosign.key
  lading channel publish registry.example.com/shop:prod $(cat refs.txt) --key cosign.key --cluster-selector region=eu`,
		Args: cobra.MinimumNArgs(2),
		RunE: p.run,
	}
	p.flags.addFlags(cmd)
	p.targets.addFlags(cmd)
	cobra.CheckErr(cmd.Flags().MarkHidden("cluster-group"))
	cmd.Flags().StringVar(&p.options.Commit, "commit", "", "source commit to record (default: the commit from which lading push built the artifacts in this Git checkout)")
	cmd.Flags().BoolVarP(&p.options.ConfirmPrune, "yes", "y", false, "allow an application to prune more than half of its members")
	cmd.Flags().BoolVar(&p.removeUntargeted, "remove-untargeted", false, "uninstall from clusters that no longer match the targets, instead of leaving the release running")
	return cmd
}

func (p *channelPublishCommand) run(cmd *cobra.Command, args []string) error {
	refs, err := registry.ParseReferences(args[1:])
	if err != nil {
		return err
	}
	p.options.Targets, err = p.targets.parseTargets()
	if err != nil {
		return err
	}
	if cmd.Flags().Changed("remove-untargeted") {
		p.options.RemoveUntargeted = &p.removeUntargeted
	}
	if !cmd.Flags().Changed("commit") {
		p.options.Commit = findSourceCommit(refs)
	}
	client, err := p.flags.registries.newClient(cmd)
	if err != nil {
		return err
	}
	opened, signing, err := p.flags.openChannel(cmd, client, args[0])
	if err != nil {
		return err
	}
	artifacts, err := ladingclient.ReadArtifacts(cmd.Context(), client, refs)
	if err != nil {
		return err
	}
	elsewhere := slices.DeleteFunc(refs, func(ref registry.Reference) bool { return ref.Repository == opened.Repository })
	items, err := transfer.Resolve(cmd.Context(), client, transfer.Selection{Bundles: elsewhere})
	if err != nil {
		return err
	}
	if err := transfer.Push(cmd.Context(), client, items, transfer.Destination{Repository: opened.Repository}); err != nil {
		return err
	}
	p.options.Registry = client
	results, err := ladingclient.PublishToChannel(cmd.Context(), opened, artifacts, p.options, signing)
	if err != nil {
		return err
	}
	return p.flags.printPublished(cmd, opened.Repository, results)
}

func newChannelRemoveCommand() *cobra.Command {
	var flags channelWriteFlags
	var clusters []string
	var yes yesFlag
	cmd := &cobra.Command{
		Use:   "remove REPOSITORY:CHANNEL NAME...",
		Short: "Sign and publish the removal of bundles or applications",
		Long: `Replace the entry of each NAME with a signed removal, which uninstalls it from every cluster that follows the channel.
The removal stays in the channel, for clusters that read it late. The command prompts for confirmation on a terminal.`,
		Example: `  lading channel remove registry.example.com/shop:prod banner --key cosign.key
  lading channel remove registry.example.com/shop:prod banner --key cosign.key --cluster site-1`,
		Args: cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("cluster") && len(clusters) == 0 {
				return errors.New("--cluster is empty; pass a cluster's name, or omit the flag to uninstall from every cluster")
			}
			for _, cluster := range clusters {
				if err := enroll.ValidateClusterName(cluster); err != nil {
					return fmt.Errorf("--cluster: %w", err)
				}
			}
			client, err := flags.registries.newClient(cmd)
			if err != nil {
				return err
			}
			opened, signing, err := flags.openChannel(cmd, client, args[0])
			if err != nil {
				return err
			}
			scope := cmp.Or(text.JoinTruncated(clusters, maxListedNames), "every cluster that follows "+args[0])
			if err := yes.confirmAtTerminal(cmd, fmt.Sprintf("This uninstalls %s from %s.", text.JoinTruncated(args[1:], maxListedNames), scope)); err != nil {
				return err
			}
			results, err := ladingclient.RemoveFromChannel(cmd.Context(), opened, args[1:], clusters, signing)
			if err != nil {
				return err
			}
			return flags.printPublished(cmd, opened.Repository, results)
		},
	}
	flags.addFlags(cmd)
	yes.addFlags(cmd)
	cmd.Flags().StringSliceVar(&clusters, "cluster", nil, "uninstall only from this cluster, until a publish names it with --cluster (repeatable)")
	return cmd
}
