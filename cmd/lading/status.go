package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/pkg/client/status"
	"lading.dev/lading/pkg/rollout"
)

type statusCommand struct {
	kube                              kubeFlags
	output                            outputFlag
	bundle, cluster, partition, state string
	watch, all, allEnvironments       bool
}

func newStatusCommand() *cobra.Command {
	var s statusCommand
	cmd := &cobra.Command{
		Use:   "status [BUNDLE]",
		Short: "Show the state of bundles and clusters",
		Long: `Show every bundle, one bundle across its partitions and clusters, or one cluster across its bundles.
On a cluster with no hub, show its Releases. An error from an offline cluster or from another revision is marked as old.
The command waits up to 2 seconds for evidence that the controller or the agent runs. If it is down, states are Unknown.`,
		Example: `  lading status
  lading status -A
  lading status shop --watch
  lading status shop --partition canary --state failed
  lading status --cluster edge-17 -o json`,
		Args: cobra.MaximumNArgs(1),
		RunE: s.run,
	}
	s.kube.addFlags(cmd)
	s.output.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&s.cluster, "cluster", "", "show this cluster's bundles")
	flags.StringVar(&s.partition, "partition", "", "list only this partition's clusters")
	flags.StringVar(&s.state, "state", "", "list only the rows in this state: "+strings.ToLower(strings.Trim(fmt.Sprint(rollout.ListStates()), "[]")))
	flags.BoolVarP(&s.watch, "watch", "w", false, "print the status again whenever it changes")
	flags.BoolVar(&s.all, "all", false, fmt.Sprintf("list every cluster, not just the %d with the most severe state", maxListedClusters))
	flags.BoolVarP(&s.allEnvironments, "all-namespaces", "A", false, "show the bundles of every environment, with their pins and what awaits promotion")
	for _, namespaceFlag := range []string{"cluster", "partition", "state", "all"} {
		cmd.MarkFlagsMutuallyExclusive("all-namespaces", namespaceFlag)
	}
	return cmd
}

func (s *statusCommand) run(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		s.bundle = args[0]
	}
	if s.state != "" && !slices.ContainsFunc(rollout.ListStates(), s.matchesState) {
		return fmt.Errorf("--state is %q; use one of %v", s.state, rollout.ListStates())
	}
	if (s.partition != "" || s.state != "") && s.bundle == "" && s.cluster == "" {
		return errors.New("--partition and --state need a BUNDLE or --cluster")
	}
	c, namespace, err := s.kube.newClient()
	if err != nil {
		return err
	}
	s.kube.Namespace = namespace
	if s.watch {
		s.watchStatus(cmd, c)
		return nil
	}
	return s.printStatus(cmd, c)
}

// printStatus reads the status once, and prints it.
func (s *statusCommand) printStatus(cmd *cobra.Command, c client.Reader) error {
	connection := s.kube.getConnection()
	if s.allEnvironments {
		overview, err := status.ReadOverview(cmd.Context(), c, connection, s.bundle)
		if err != nil {
			return err
		}
		return s.output.print(cmd, overview, func(w io.Writer) { printEnvironments(w, overview) })
	}
	view, err := status.ReadCheckedView(cmd.Context(), c, connection)
	if s.needsStoredView(err) {
		view, err = status.ReadStoredView(cmd.Context(), c, connection, s.bundle)
	}
	if err != nil {
		return err
	}
	return s.printView(cmd, view)
}

func (s *statusCommand) matchesState(state rollout.State) bool {
	return s.state == "" || strings.EqualFold(s.state, string(state))
}

func (s *statusCommand) filterPlacements(placements []*status.Placement) []*status.Placement {
	return slices.DeleteFunc(append([]*status.Placement{}, placements...), func(p *status.Placement) bool {
		return !s.matchesState(p.State) || (s.partition != "" && p.Partition != s.partition) || (s.bundle != "" && p.Bundle != s.bundle)
	})
}

func (s *statusCommand) printView(cmd *cobra.Command, view *status.View) error {
	if !s.output.json {
		printOutages(cmd.OutOrStdout(), view)
	}
	switch {
	case s.cluster != "":
		return s.printClusterView(cmd, view)
	case s.bundle == "":
		return s.output.print(cmd, view, func(w io.Writer) {
			printOverview(w, view)
			printChannelStatus(w, view, "")
			printUnprotected(w, view.Unprotected)
		})
	case view.Bundle(s.bundle) != nil:
		return s.printBundleView(cmd, view)
	}
	if imported := s.listImported(view); len(imported) > 0 {
		data := struct {
			Name     string              `json:"name"`
			Clusters []*status.Placement `json:"clusters"`
		}{s.bundle, imported}
		return s.output.print(cmd, data, func(w io.Writer) { printPlacements(w, view, "CLUSTER", imported) })
	}
	return s.printReleaseView(cmd, view)
}

// listImported returns the selected placements of a name that has no Bundle, which only site reports have.
func (s *statusCommand) listImported(view *status.View) []*status.Placement {
	var placements []*status.Placement
	for _, cluster := range view.Clusters {
		placements = append(placements, s.filterPlacements(cluster.Placements)...)
	}
	return placements
}

func (s *statusCommand) printClusterView(cmd *cobra.Command, view *status.View) error {
	cluster := view.Cluster(s.cluster)
	if cluster == nil {
		return fmt.Errorf("there is no cluster %s in namespace %s%s", s.cluster, view.Namespace, formatNextLines(s.kube.formatCommand("cluster", "list")))
	}
	data := struct {
		*status.Cluster
		Bundles []*status.Placement `json:"bundles"`
	}{cluster, s.filterPlacements(cluster.Placements)}
	return s.output.print(cmd, data, func(w io.Writer) { printCluster(w, view, cluster, data.Bundles) })
}

func (s *statusCommand) printBundleView(cmd *cobra.Command, view *status.View) error {
	bundle := view.Bundle(s.bundle)
	if s.partition != "" && !slices.ContainsFunc(bundle.Partitions, func(p status.Partition) bool { return p.Name == s.partition }) {
		return fmt.Errorf("%s has no partition %s%s", s.bundle, s.partition, formatNextLines(s.kube.formatCommand("status", s.bundle)))
	}
	data := struct {
		*status.Bundle
		Clusters []*status.Placement `json:"clusters"`
	}{bundle, s.filterPlacements(bundle.Placements)}
	return s.output.print(cmd, data, func(w io.Writer) { printBundle(w, view, bundle, data.Clusters, s.all) })
}

func (s *statusCommand) printReleaseView(cmd *cobra.Command, view *status.View) error {
	releases := s.filterPlacements(view.Releases)
	if len(releases) == 0 && view.Cluster(s.bundle) != nil {
		return fmt.Errorf("%s is a cluster, not a bundle%s", s.bundle, formatNextLines(s.kube.formatCommand("status", "--cluster", s.bundle)))
	}
	if len(releases) == 0 {
		printChannelStatus(cmd.ErrOrStderr(), view, s.bundle)
		return fmt.Errorf("there is no bundle %s in namespace %s; check the name, -n and --context; for a member, pass its application's name", s.bundle, view.Namespace)
	}
	return s.output.print(cmd, releases[0], func(w io.Writer) {
		printPlacements(w, view, "RELEASE", releases)
		printChannelStatus(w, view, s.bundle)
	})
}
