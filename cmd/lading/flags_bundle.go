package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"runtime/debug"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/spf13/cobra"
	"oras.land/oras-go/v2/registry/remote"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/artifacts/signature"
	"lading.dev/lading/artifacts/trust"
	"lading.dev/lading/cmd/lading/internal/diff"
	"lading.dev/lading/pkg/bundle"
	"lading.dev/lading/pkg/bundle/fetch"
	"lading.dev/lading/pkg/render"
)

// fallbackName is the prefix of derived bundle names if there is neither --name nor a repository.
const fallbackName = "bundle"

// bundleFlags configure how a directory of bundles is read and how its remote sources are fetched.
type bundleFlags struct {
	registry   registryFlags
	options    bundle.Options
	sourceKeys []string
	sshKey     string
}

func (b *bundleFlags) addFlags(cmd *cobra.Command) {
	b.registry.addFlags(cmd)
	addRenderLimitFlags(cmd)
	flags, overrides := cmd.Flags(), &b.options.Overrides
	flags.StringVar(&b.options.Name, "name", "", "name prefix for bundles that set no name (default for push: the last element of REPOSITORY)")
	flags.StringArrayVar(&b.options.Paths, "path", nil, "read only the subdirectories of DIR that match this glob; DIRECTORY:FILE is one bundle with its options in FILE (repeatable)")
	flags.StringVar(&overrides.Namespace, "target-namespace", "", "force this namespace on every bundle")
	flags.StringVar(&overrides.ServiceAccount, "service-account", "", "deploy every bundle as this service account")
	flags.BoolVar(&overrides.KeepResources, "keep-resources", false, "set keepResources on every bundle")
	flags.BoolVar(&overrides.CorrectDrift, "correct-drift", false, "set correctDrift.enabled on every bundle")
	flags.BoolVar(&overrides.DeleteNamespace, "delete-namespace", false, "set deleteNamespace on every bundle")
	flags.BoolVar(&overrides.AllowPlainSecrets, "allow-plain-secrets", false, "set allowPlainSecrets on every bundle")
	flags.StringVar(&b.options.KubeVersion, "kube-version", "", "Kubernetes version for Capabilities.KubeVersion when rendering without a cluster (default: the version of Lading's client library)")
	flags.StringSliceVar(&b.options.APIVersions, "api-versions", nil, "API versions to add to Capabilities.APIVersions when rendering without a cluster")
	flags.StringArrayVar(&b.sourceKeys, "source-key", nil, "cosign public key; every oci:// source must be signed by one of these (repeatable)")
	flags.StringVar(&b.sshKey, "source-ssh-key", "", "private key file for Git sources over SSH (default: the SSH agent)")
}

// newRenderOptions returns the options to render a preview.
func (b *bundleFlags) newRenderOptions() render.Options {
	return render.Options{Mask: true, KubeVersion: b.options.KubeVersion, APIVersions: b.options.APIVersions}
}

// readDirectory returns the bundles under dir. It prints warnings to stderr unless b.options.Warn is set.
func (b *bundleFlags) readDirectory(cmd *cobra.Command, client *registry.Client, dir, defaultName string) ([]*format.Bundle, error) {
	options := b.options
	options.Name = cmp.Or(options.Name, defaultName, fallbackName)
	if options.Warn == nil {
		options.Warn = func(problem bundle.Problem) { fmt.Fprintln(cmd.ErrOrStderr(), problem) }
	}
	return b.readWithOptions(cmd.Context(), client, dir, options)
}

// readWithOptions returns the bundles under dir. It fetches remote sources only if client is not nil.
func (b *bundleFlags) readWithOptions(ctx context.Context, client *registry.Client, dir string, options bundle.Options) ([]*format.Bundle, error) {
	options.AddAdvice = addAdvice
	if client != nil {
		fetcher, err := b.newFetcher(client)
		if err != nil {
			return nil, err
		}
		defer fetcher.Close()
		options.Fetcher = fetcher
	}
	return bundle.Read(ctx, dir, options)
}

// raiseGCPercent trades memory for speed in commands that exit soon after rendering.
func raiseGCPercent(*cobra.Command, []string) { debug.SetGCPercent(300) }

func (b *bundleFlags) newFetcher(client *registry.Client) (*fetch.Fetcher, error) {
	options := fetch.Options{Registry: client, CAFile: b.registry.options.CAFile, SSHKeyFile: b.sshKey}
	if len(b.sourceKeys) > 0 {
		policy, err := trust.LoadKeys(os.ReadFile, b.sourceKeys...)
		if err != nil {
			return nil, err
		}
		options.Verify = func(ctx context.Context, repo *remote.Repository, subject digest.Digest) error {
			signatures, err := signature.Fetch(ctx, repo, subject)
			if err == nil {
				_, err = policy.Verify(subject, path.Base(repo.Reference.Repository), signatures)
			}
			return registry.ClassifyError(err)
		}
	}
	return fetch.New(options)
}

// readOrPull returns the bundles in arg, which is a directory or the reference of a bundle or an application.
func (b *bundleFlags) readOrPull(cmd *cobra.Command, client *registry.Client, arg, defaultName string) (diff.Revision, error) {
	if !isReference(arg) {
		bundles, err := b.readDirectory(cmd, client, arg, defaultName)
		return diff.Revision{Bundles: bundles}, err
	}
	return diff.PullRevision(cmd.Context(), client, arg)
}

// isReference reports whether arg is a reference, with a digest or a tag, rather than a directory, which need not exist.
func isReference(arg string) bool {
	if _, err := os.Stat(arg); err == nil {
		return false
	}
	return strings.Contains(arg, "@sha256:") || strings.Contains(arg, "/") && strings.LastIndex(arg, ":") > 1
}
