package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lading.dev/lading/artifacts/channel"
	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/pkg/api/v1alpha1"
	ladingclient "lading.dev/lading/pkg/client"
	"lading.dev/lading/pkg/target"
	"lading.dev/lading/pkg/text"
)

func newChannelShowCommand() *cobra.Command {
	var registries registryFlags
	var output outputFlag
	cmd := &cobra.Command{
		Use:   "show REPOSITORY:CHANNEL",
		Short: "List a channel's entries",
		Long: `Show each entry's digest, targets and sequence. If a name has several entries, an agent takes the highest sequence that
it can verify. Nothing is verified here; use lading verify for that.`,
		Example: "  lading channel show registry.example.com/shop:prod",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, err := registries.newClient(cmd)
			if err != nil {
				return err
			}
			return showChannel(cmd, client, args[0], output)
		},
	}
	registries.addFlags(cmd)
	output.addFlags(cmd)
	return cmd
}

func readChannel(cmd *cobra.Command, client *registry.Client, reference string) (*channel.Contents, error) {
	ref, err := channel.ParseReference(reference)
	if err != nil {
		return nil, err
	}
	opened, err := channel.Open(client, ref)
	if err != nil {
		return nil, err
	}
	return opened.Read(cmd.Context())
}

// showChannel prints the channel at reference, and then returns the errors of its unusable entries.
func showChannel(cmd *cobra.Command, client *registry.Client, reference string, output outputFlag) error {
	contents, err := readChannel(cmd, client, reference)
	if err != nil {
		return err
	}
	printErr := output.print(cmd, contents, func(w io.Writer) {
		fmt.Fprintln(w, "NAME\tDIGEST\tTARGETS\tCOMMIT\tSEQUENCE\tINTENT")
		for _, entry := range contents.Entries {
			intent := entry.Intent
			if intent == nil {
				continue
			}
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%d\t%s\n", intent.Name, formatIntentRevision(intent),
				text.Truncate(formatIntentTargets(intent), maxDetailBytes), formatShortCommit(text.Truncate(intent.Commit, 80)),
				intent.Sequence, text.ShortDigest(entry.Listed.Intent.String()))
		}
	})
	return errors.Join(append(contents.ListErrors(), printErr)...)
}

// formatIntentRevision returns the short digest of intent, or the kind of its removal.
func formatIntentRevision(intent *format.Intent) string {
	if ladingclient.IsWithdrawal(intent) {
		return "withdrawn"
	}
	return cmp.Or(text.ShortDigest(intent.Digest.String()), "removed")
}

// formatIntentTargets returns the clusters to which intent applies, in words and selectors.
func formatIntentTargets(intent *format.Intent) string {
	targets, err := target.DecodeTargets(intent.Targets)
	if err != nil {
		return "unreadable"
	}
	var descriptions []string
	for _, t := range targets {
		// A cluster that follows a channel is in no group.
		if t == (v1alpha1.Target{}) || t.ClusterGroup != "" || t.ClusterGroupSelector != nil {
			continue
		}
		selector := strings.TrimSuffix(metav1.FormatLabelSelector(t.ClusterSelector), "<none>")
		descriptions = append(descriptions, cmp.Or(joinNonEmpty(",", t.ClusterName, selector), "all"))
	}
	if len(targets) == 0 && intent.Remove {
		return "all"
	}
	return joinNonEmpty(" except ", cmp.Or(strings.Join(descriptions, " or "), "none"), strings.Join(intent.RemoveFrom, ","))
}

// expandChannels returns args with each channel replaced by the references of its intents and of what they name, and
// the errors of the entries that have none.
func expandChannels(cmd *cobra.Command, client *registry.Client, args []string) (refs []registry.Reference, entryErrs []error, err error) {
	var expanded []string
	for _, arg := range args {
		if !channel.IsReference(arg) {
			expanded = append(expanded, arg)
			continue
		}
		contents, err := readChannel(cmd, client, arg)
		if err != nil {
			return nil, nil, err
		}
		entryErrs = append(entryErrs, contents.ListErrors()...)
		for _, entry := range slices.DeleteFunc(contents.Entries, func(entry *channel.Entry) bool { return entry.Err != nil }) {
			for _, ref := range entry.ListReferences(contents.Reference.Repository) {
				expanded = append(expanded, ref.String())
			}
		}
	}
	refs, err = registry.ParseReferences(expanded)
	return refs, entryErrs, err
}
