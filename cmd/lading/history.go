package main

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/pkg/api/v1alpha1"
	ladingclient "lading.dev/lading/pkg/client"
	"lading.dev/lading/pkg/client/audit"
	"lading.dev/lading/pkg/text"
)

type historyFlags struct {
	kube             kubeFlags
	output           outputFlag
	isCluster, isAll bool
	intents          intentHistoryFlags
}

// historyRow is an event, with the command that shows how its digest differs from the one before.
type historyRow struct {
	audit.Event
	Diff string `json:"diff,omitempty"`
}

func newHistoryCommand() *cobra.Command {
	var flags historyFlags
	cmd := &cobra.Command{
		Use:   "history NAME",
		Short: "List who changed a bundle or cluster, how and when",
		Long: `List the last 30 changes, newest first: revisions, pauses, approvals, pins and changes of targets.
Then print the commands that compare each digest with the one before. JSON has only the revisions, unless you pass --all.

If the name has deployment intents, also list all of them from the registry, each with its signers.`,
		Example: "  lading history shop\n  lading history shop --intents --trust trust.yaml\n  lading history --cluster edge-17",
		Args:    cobra.ExactArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return flags.run(cmd, args[0]) },
	}
	flags.kube.addFlags(cmd)
	flags.output.addFlags(cmd)
	cmd.Flags().BoolVar(&flags.isCluster, "cluster", false, "the argument names a Cluster instead of a Bundle")
	cmd.Flags().BoolVar(&flags.isAll, "all", false, "with -o json, include the changes that started no revision")
	flags.intents.addFlags(cmd)
	return cmd
}

func (f *historyFlags) run(cmd *cobra.Command, name string) error {
	if f.intents.repository != "" {
		return f.printRepositoryIntents(cmd, name)
	}
	c, namespace, err := f.kube.newClient()
	if err != nil {
		return err
	}
	key := client.ObjectKey{Namespace: namespace, Name: name}
	if f.isCluster {
		var cluster v1alpha1.Cluster
		if err := ladingclient.GetObject(cmd.Context(), c, key, &cluster); err != nil {
			return err
		}
		events := append([]audit.Event{}, audit.ListEvents(&cluster)...)
		return f.output.print(cmd, events, func(w io.Writer) { printClusterHistory(w, events) })
	}
	var bundle v1alpha1.Bundle
	if err := ladingclient.GetObject(cmd.Context(), c, key, &bundle); err != nil {
		return err
	}
	if f.intents.isOnly {
		return f.intents.printIntents(cmd, f.output, key, bundle.Spec.Repository, bundle.Spec.Intent)
	}
	rows := []historyRow{}
	for _, event := range audit.ListBundleEvents(&bundle) {
		row := historyRow{Event: event}
		if event.PreviousDigest != "" {
			row.Diff = f.kube.getConnection().FormatDiffCommand(name, event)
		}
		rows = append(rows, row)
	}
	if f.output.json && !f.isAll {
		rows = slices.DeleteFunc(rows, func(row historyRow) bool { return !row.IsRevision })
	}
	err = f.output.print(cmd, rows, func(w io.Writer) { printBundleHistory(w, rows) })
	if err != nil || f.output.json || bundle.Spec.Intent == "" {
		return err
	}
	fmt.Fprintln(cmd.OutOrStdout())
	return f.intents.printIntents(cmd, f.output, key, bundle.Spec.Repository, bundle.Spec.Intent)
}

// printRepositoryIntents needs a kubeconfig only for the default namespace.
func (f *historyFlags) printRepositoryIntents(cmd *cobra.Command, name string) (err error) {
	key := client.ObjectKey{Namespace: f.kube.Namespace, Name: name}
	if key.Namespace == "" {
		_, key.Namespace, err = f.kube.Load()
		if err != nil {
			return err
		}
	}
	return f.intents.printIntents(cmd, f.output, key, f.intents.repository, "")
}

func printBundleHistory(w io.Writer, rows []historyRow) {
	fmt.Fprintln(w, "TIME\tDIGEST\tCOMMIT\tCAUSE\tOUTCOME\tUSER\tCHANGE")
	for _, row := range rows {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", formatEventTime(row.Time), orDash(text.ShortDigest(row.Digest)),
			formatShortCommit(row.Commit), orDash(row.Cause), orDash(row.Outcome), orDash(row.User), row.Action)
	}
	separator := "\n"
	for _, row := range rows {
		if row.Diff != "" {
			fmt.Fprintf(w, "%s%s\n", separator, row.Diff)
			separator = ""
		}
	}
}

func printClusterHistory(w io.Writer, events []audit.Event) {
	fmt.Fprintln(w, "TIME\tUSER\tCHANGE")
	for _, event := range events {
		fmt.Fprintf(w, "%s\t%s\t%s\n", formatEventTime(event.Time), orDash(event.User), event.Action)
	}
}

func formatEventTime(eventTime time.Time) string {
	if eventTime.IsZero() {
		return "-"
	}
	return eventTime.UTC().Format(time.RFC3339)
}

func formatShortCommit(commit string) string { return orDash(fmt.Sprintf("%.12s", commit)) }
