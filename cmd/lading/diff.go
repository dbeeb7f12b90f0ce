package main

import (
	"errors"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/spf13/cobra"

	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/cmd/lading/internal/diff"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/text"
)

// The exit statuses of diff(1).
const (
	exitDifferent = 1
	exitFailure   = 2
)

type diffFlags struct {
	// retargetedName, if set, is a Bundle that is compared as if it had targets.
	retargetedName string
	targets        []v1alpha1.Target

	bundles     bundleFlags
	application applicationFlags
	facts       factsFlags
	output      outputFlag
}

func newDiffCommand() *cobra.Command {
	var flags diffFlags
	withFailureStatus := func(err error) error {
		if _, hasStatus := errors.AsType[*exitError](err); err == nil || hasStatus {
			return err
		}
		return &exitError{code: exitFailure, cause: err}
	}
	cmd := &cobra.Command{
		Use:   "diff [OLD] NEW",
		Short: "Show what would change, grouped by the clusters that get the same change",
		Long: `Render two revisions and compare their objects. OLD and NEW are directories or references.
With only NEW, compare with the revision that each cluster of the hub is assigned, or with the cluster's own Releases.
With both, compare for the clusters that the flags describe or, if there are none, once for each customization.

A member that an application no longer has is listed as an uninstall if the application prunes, and otherwise as an
orphan. Without --application, a directory is compared as the application that its bundles belong to, with that
application's prune setting.

Secret values are masked. The exit status is 0 for no difference, 1 for a difference and 2 for an error.`,
		Example: `  lading diff ./shop
  lading diff . --application shop --prune
  lading diff registry.example.com/shop@sha256:1f3a… ./shop
  lading diff ./before ./after --cluster-file clusters.yaml`,
		Args: func(cmd *cobra.Command, args []string) error {
			return withFailureStatus(cobra.RangeArgs(1, 2)(cmd, args))
		},
		PersistentPreRun: raiseGCPercent,
		PreRunE:          func(cmd *cobra.Command, _ []string) error { return withFailureStatus(cmd.ValidateFlagGroups()) },
		RunE:             func(cmd *cobra.Command, args []string) error { return withFailureStatus(flags.run(cmd, args)) },
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return withFailureStatus(cmd.Root().FlagErrorFunc()(cmd, err))
	})
	flags.bundles.addFlags(cmd)
	flags.application.addFlags(cmd)
	flags.facts.addFlags(cmd)
	flags.output.addFlags(cmd)
	return cmd
}

func (f *diffFlags) run(cmd *cobra.Command, args []string) error {
	if err := f.application.validate(cmd); err != nil {
		return err
	}
	if f.application.name != "" && isReference(args[len(args)-1]) {
		return errors.New("--application and --prune describe a directory, but NEW is a reference, which has its own; omit them")
	}
	client, err := f.bundles.registry.newClient(cmd)
	if err != nil {
		return err
	}
	f.bundles.options.Preview = true
	buildCases := f.buildDeployedCases
	if len(args) == 2 {
		buildCases = f.buildRevisionCases
	}
	cases, err := buildCases(cmd, client, args)
	if err != nil {
		return err
	}
	groups, err := diff.Compare(cmd.Context(), cases, f.bundles.newRenderOptions())
	if err != nil {
		return err
	}
	if f.output.json {
		err = f.output.print(cmd, append([]diff.Group{}, groups...), nil)
	} else {
		printDiffGroups(cmd.OutOrStdout(), cmd.ErrOrStderr(), groups)
	}
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(groups, func(group diff.Group) bool { return group.Error != "" }):
		return errors.New("the new revision fails to render for at least one cluster")
	case slices.ContainsFunc(groups, func(group diff.Group) bool { return group.Diff != "" || group.Removal != "" }):
		return &exitError{code: exitDifferent}
	}
	return nil
}

func (f *diffFlags) buildDeployedCases(cmd *cobra.Command, client *registry.Client, args []string) (cases []diff.Case, err error) {
	overrides, err := f.facts.loadOverrides()
	if err != nil {
		return nil, err
	}
	if len(f.facts.files) > 0 || (overrides != nil && !f.facts.local) {
		return nil, errors.New("--values-file, --cluster-file and --label need both OLD and NEW; with only NEW, the hub's clusters are used, unless you pass --local")
	}
	hub, namespace, err := f.facts.kube.newClient()
	if err != nil {
		return nil, err
	}
	var deployed *diff.Deployed
	if f.facts.local {
		deployed, err = diff.ReadLocal(cmd.Context(), hub, namespace, client, overrides)
	} else {
		deployed, err = diff.ReadDeployed(cmd.Context(), hub, namespace, client, f.facts.names...)
	}
	if err != nil {
		return nil, err
	}
	if f.retargetedName != "" {
		if err := deployed.SetTargets(cmd.Context(), f.retargetedName, f.targets); err != nil {
			return nil, err
		}
	}
	revision, err := f.bundles.readOrPull(cmd, client, args[0], deployed.InferDefaultName(f.application.name))
	if err != nil {
		return nil, err
	}
	if f.application.name != "" {
		revision.Application = f.application.name
		revision.Prune = f.application.prune
	} else if !isReference(args[0]) {
		if application := deployed.FindApplication(cmd.Context(), revision.Bundles); application != nil {
			revision.Application = application.Name()
			revision.Prune = application.Prune
			fmt.Fprintf(cmd.ErrOrStderr(), "Comparing %s with the application %s\n", args[0], revision.Application)
		}
	}
	if deployed.HasApplication(revision.Application) {
		return deployed.BuildApplicationCases(cmd.Context(), revision)
	}
	for _, b := range revision.Bundles {
		if !deployed.Has(b.Config.Name) {
			fmt.Fprintf(cmd.ErrOrStderr(), "%s is not deployed in namespace %s, so every object is new; if it was pushed under another name, pass the same --name\n",
				b.Config.Name, namespace)
		}
		bundleCases, err := deployed.BuildCases(cmd.Context(), b)
		if err != nil {
			return nil, err
		}
		cases = append(cases, bundleCases...)
	}
	return cases, nil
}

func (f *diffFlags) buildRevisionCases(cmd *cobra.Command, client *registry.Client, args []string) ([]diff.Case, error) {
	clusters, err := f.facts.loadClusters(cmd)
	if err != nil {
		return nil, err
	}
	defaultName := ""
	if i := slices.IndexFunc(args, isReference); i >= 0 {
		reference, err := registry.ParseReference(args[i])
		if err != nil {
			return nil, err
		}
		defaultName = path.Base(reference.Repository)
	}
	var revisions [2]diff.Revision
	for i, arg := range args {
		revisions[i], err = f.bundles.readOrPull(cmd, client, arg, defaultName)
		if err != nil {
			return nil, err
		}
	}
	for _, bundle := range revisions[1].Bundles {
		for i := range clusters {
			if err := f.facts.checkRequiredFacts(bundle, &clusters[i]); err != nil {
				return nil, err
			}
		}
	}
	before, after := revisions[0], revisions[1]
	if f.application.name != "" {
		after.Application = f.application.name
		after.Prune = f.application.prune
	} else if !isReference(args[1]) {
		after.Application = before.Application
		after.Prune = before.Prune
	}
	isOldSingleBundle := isReference(args[0]) && before.Application == ""
	if after.Application != "" && !isOldSingleBundle {
		return diff.BuildApplicationCases(before.Bundles, after, clusters)
	}
	return diff.BuildCases(before.Bundles, after.Bundles, clusters, defaultName != "")
}

func printDiffGroups(stdout, stderr io.Writer, groups []diff.Group) {
	for _, group := range groups {
		clusters := text.JoinTruncated(group.Clusters, 10)
		switch {
		case group.Error != "":
			fmt.Fprintf(stderr, "%s fails for %s: %q\n", group.Bundle, clusters, group.Error)
		case group.Removal == diff.RemovalOrphan:
			fmt.Fprintf(stdout, "=== %s becomes an orphan and keeps running on %s\n", group.Bundle, clusters)
		case group.Removal == diff.RemovalUninstall:
			fmt.Fprintf(stdout, "=== %s is uninstalled from %s\n%s", group.Bundle, clusters, group.Diff)
		case group.Diff == "":
			fmt.Fprintf(stderr, "%s does not change for %s\n", group.Bundle, clusters)
		default:
			fmt.Fprintf(stdout, "=== %s changes for %s\n%s", group.Bundle, clusters, group.Diff)
		}
	}
}
