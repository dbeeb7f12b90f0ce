package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"

	"github.com/opencontainers/go-digest"
	"github.com/spf13/cobra"

	"lading.dev/lading/artifacts"
	"lading.dev/lading/artifacts/mirror"
	"lading.dev/lading/artifacts/transfer"
	"lading.dev/lading/pkg/bundle"
	"lading.dev/lading/pkg/text"
)

type lockFlags struct {
	bundles          bundleFlags
	trust            trustFlags
	output           outputFlag
	mirrors          mirror.Options
	keepExisting     bool
	skippedImages    []string
	unverifiedImages []string
}

func newLockCommand() *cobra.Command {
	var flags lockFlags
	cmd := &cobra.Command{
		Use:   "lock [DIR]",
		Short: "Record the chart versions and image digests of the bundles in a directory",
		Long: `Resolve every chart version, and every image of every customization, of the bundles under DIR. Write the result to
lading.lock, and print what changed. Commit that file: push then uses those versions, and agents deploy those digests.
With --public-key or --trust, every pinned image must have a trusted cosign signature.`,
		Example: `  lading lock
  lading lock ./shop --public-key vendor.pub
  lading lock . --path apps/shop --keep-existing`,
		Args:   cobra.MaximumNArgs(1),
		PreRun: raiseGCPercent,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return flags.run(cmd, ".")
			}
			return flags.run(cmd, args[0])
		},
	}
	flags.bundles.addFlags(cmd)
	flags.trust.addFlags(cmd)
	flags.output.addFlags(cmd)
	cmd.Flags().BoolVar(&flags.keepExisting, "keep-existing", false, "resolve only the charts and images that the lock lacks")
	cmd.Flags().StringArrayVar(&flags.skippedImages, "skip-image", nil, "record images whose name or repository matches as unpinned, such as 'docker.io/library/auto' (repeatable)")
	cmd.Flags().StringArrayVar(&flags.unverifiedImages, "skip-verification", nil, "pin images whose name or repository matches without verifying their signatures (repeatable)")
	cmd.Flags().StringVar(&flags.mirrors.File, "mirrors", "", "mirrors file or k3s registries.yaml, through which images are resolved")
	cmd.Flags().BoolVar(&flags.mirrors.MirrorsOnly, "mirrors-only", false, "resolve images only at the endpoints in the mirrors file, never at the origin")
	return cmd
}

func (f *lockFlags) run(cmd *cobra.Command, dir string) error {
	lockOptions, err := f.newLockOptions()
	if err != nil {
		return err
	}
	client, err := f.bundles.registry.newClient(cmd)
	if err != nil {
		return err
	}
	options := f.bundles.options
	options.Name = cmp.Or(options.Name, fallbackName)
	options.Warn = func(problem bundle.Problem) { fmt.Fprintln(cmd.ErrOrStderr(), problem) }
	options.AddAdvice = addAdvice
	options.Fetcher, err = f.bundles.newFetcher(client)
	if err != nil {
		return err
	}
	defer options.Fetcher.Close()
	results, err := bundle.Lock(cmd.Context(), dir, options, lockOptions)
	if err != nil {
		return err
	}
	for _, result := range results {
		fmt.Fprintf(cmd.ErrOrStderr(), "%s: %s\n", result.File, text.Pluralize(len(result.Changes), "change"))
	}
	return f.output.print(cmd, results, func(w io.Writer) {
		for _, result := range results {
			for _, change := range result.Changes {
				fmt.Fprintf(w, "%s\t%s\t%s\n", change.Bundle, change.Name, formatLockChange(change))
			}
		}
	})
}

func (f *lockFlags) newLockOptions() (bundle.LockOptions, error) {
	f.mirrors.Registry = f.bundles.registry.options
	router, err := mirror.Load(os.ReadFile, f.mirrors)
	if err != nil {
		return bundle.LockOptions{}, err
	}
	resolver := artifacts.ImageResolver{Router: router}
	options := bundle.LockOptions{
		KeepExisting: f.keepExisting,
		IsUnpinned:   func(image string) bool { return transfer.MatchImage(f.skippedImages, image) },
		ResolveImage: resolver.Resolve,
	}
	if f.trust.isSet() {
		resolver.Policy, err = f.trust.loadPolicy()
		options.VerifyImage = func(ctx context.Context, image string, imageDigest digest.Digest, bundleName string) error {
			if transfer.MatchImage(f.unverifiedImages, image) {
				return nil
			}
			return resolver.Verify(ctx, image, imageDigest, bundleName)
		}
	}
	return options, err
}

func formatLockChange(change bundle.LockChange) string {
	switch {
	case change.Before == "":
		return "added " + change.After
	case change.After == "":
		return "removed"
	}
	return "changed to " + change.After
}
