package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/artifacts/trust"
	ladingclient "lading.dev/lading/pkg/client"
	"lading.dev/lading/pkg/text"
)

// intentHistoryFlags are the flags with which lading history reads deployment intents.
type intentHistoryFlags struct {
	registry   registryFlags
	trust      trustFlags
	isOnly     bool
	repository string
}

// addFlags must follow the command's --cluster flag.
func (f *intentHistoryFlags) addFlags(cmd *cobra.Command) {
	f.registry.addFlags(cmd)
	f.trust.addFlags(cmd)
	cmd.Flags().BoolVar(&f.isOnly, "intents", false, "list only the deployment intents, also in JSON")
	cmd.Flags().StringVar(&f.repository, "repository", "", "list the intents in this `repository`, without reading the hub")
	cmd.MarkFlagsMutuallyExclusive("cluster", "intents")
	cmd.MarkFlagsMutuallyExclusive("cluster", "repository")
}

// readIntents returns the intents of the Bundle at key, newest first. hint is its spec.intent, or empty.
func (f *intentHistoryFlags) readIntents(cmd *cobra.Command, key client.ObjectKey, repository, hint string) ([]ladingclient.IntentRecord, error) {
	repository, err := registry.ParseRepository(repository)
	if err != nil {
		return nil, err
	}
	var policy *trust.Policy
	if f.trust.isSet() {
		policy, err = f.trust.loadPolicy()
		if err != nil {
			return nil, err
		}
	}
	registryClient, err := f.registry.newClient(cmd)
	if err != nil {
		return nil, err
	}
	return ladingclient.ReadIntentHistory(cmd.Context(), registryClient, key, repository, hint, policy)
}

// printIntents reads and prints the intents of the Bundle at key.
func (f *intentHistoryFlags) printIntents(cmd *cobra.Command, output outputFlag, key client.ObjectKey, repository, hint string) error {
	records, err := f.readIntents(cmd, key, repository, hint)
	if err != nil {
		return fmt.Errorf("read the intents of %s: %w", key.Name, err)
	}
	return output.print(cmd, append([]ladingclient.IntentRecord{}, records...), func(w io.Writer) {
		if len(records) == 0 {
			fmt.Fprintf(w, "%s has no intent for the environment %s in %s.\n", key.Name, key.Namespace, repository)
			return
		}
		printIntentTable(w, records)
		if !f.trust.isSet() {
			fmt.Fprintln(w, "The signers are not verified; pass --public-key or --trust.")
		}
	})
}

func printIntentTable(w io.Writer, records []ladingclient.IntentRecord) {
	fmt.Fprintln(w, "SIGNED\tINTENT\tDIGEST\tFALLBACK\tPINS\tCOMMIT\tCAUSE\tSIGNERS")
	for _, record := range records {
		signers := orDash(strings.Join(record.Signers, ", "))
		if record.Error != "" {
			signers += " (rejected: " + record.Error + ")"
		}
		// A sequence is the signer's time in milliseconds, unless an earlier intent's was higher.
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%d\t%s\t%s\t%s\n", formatEventTime(time.UnixMilli(record.Sequence)), text.ShortDigest(record.Reference.Digest.String()),
			orDash(text.ShortDigest(record.Digest.String())), orDash(text.ShortDigest(record.Fallback.String())), len(record.Pins),
			formatShortCommit(text.Truncate(record.Commit, 80)), orDash(text.Truncate(record.Cause, 16)), signers)
	}
}
