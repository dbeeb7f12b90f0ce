package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ladingclient "lading.dev/lading/pkg/client"
	"lading.dev/lading/pkg/text"
)

// intentFlags make a command sign a deployment intent.
type intentFlags struct {
	sign       signFlags
	trust      trustFlags
	noFallback bool
	// signing is the result of loadSigning, which may prompt for a password.
	signing *ladingclient.Signing
}

// addFlags must follow the command's --local flag, if it has one.
func (f *intentFlags) addFlags(cmd *cobra.Command) {
	f.sign.addSignerFlags(cmd)
	addPreviousSignerFlags(cmd, &f.trust)
	flags := cmd.Flags()
	flags.Lookup("key").Usage = "sign a deployment intent with this " + flags.Lookup("key").Usage
	if flags.Lookup("local") != nil {
		cmd.MarkFlagsMutuallyExclusive("local", "key")
		cmd.MarkFlagsMutuallyExclusive("local", "signing-config")
	}
}

// addPreviousSignerFlags adds the flags with which a command verifies the intent that it replaces.
func addPreviousSignerFlags(cmd *cobra.Command, trust *trustFlags) {
	trust.addFlags(cmd)
	flags := cmd.Flags()
	flags.Lookup("public-key").Usage = "PEM `file` of the other keys that may have signed the previous intent (repeatable)"
	flags.Lookup("trust").Usage = "trust policy `file` with which to verify the previous intent, if another signer made it"
}

func (f *intentFlags) addFallbackFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.noFallback, "no-fallback", false, "sign the intent with no fallback, so that no cluster rolls back without a key; for security fixes")
}

// loadSigning returns nil if the command has neither --key nor --signing-config.
func (f *intentFlags) loadSigning(cmd *cobra.Command, registry *registryFlags) (*ladingclient.Signing, error) {
	if !hasSigningFlag(cmd) {
		for _, name := range []string{"no-fallback", "public-key", "trust", "identity-token"} {
			if cmd.Flags().Changed(name) {
				return nil, fmt.Errorf("--%s applies only to a signed intent; pass --key or --signing-config too", name)
			}
		}
		return nil, nil
	}
	if f.signing != nil {
		return f.signing, nil
	}
	signing := &ladingclient.Signing{NoFallback: f.noFallback}
	var err error
	if f.trust.isSet() {
		signing.Policy, err = f.trust.loadPolicy()
		if err != nil {
			return nil, err
		}
	}
	signing.Signer, err = f.sign.loadSigner(cmd)
	if err != nil {
		return nil, err
	}
	signing.Registry, err = registry.newClient(cmd)
	if err != nil {
		return nil, err
	}
	f.signing = signing
	return signing, nil
}

// editFlags are those of a command that changes what an existing Bundle runs.
type editFlags struct {
	intent   intentFlags
	registry registryFlags
}

func (f *editFlags) addFlags(cmd *cobra.Command) {
	f.intent.addFlags(cmd)
	f.registry.addFlags(cmd)
}

// newOperation returns the operation that applies edit, and signs an intent for it if the command has a key.
func (f *editFlags) newOperation(cmd *cobra.Command, edit ladingclient.Edit) operationFunc {
	return func(ctx context.Context, c client.Client, key client.ObjectKey) (change ladingclient.Change, err error) {
		edit.Signing, err = f.intent.loadSigning(cmd, &f.registry)
		if err != nil {
			return change, err
		}
		return ladingclient.UpdateBundle(ctx, c, key, edit)
	}
}

// printIntent prints the intent that change has signed, if any, so that a second signer can pass it to lading sign.
func printIntent(cmd *cobra.Command, change ladingclient.Change, isDryRun bool) {
	if !change.IsSigned {
		return
	}
	description := "signed the intent " + change.Intent
	if isDryRun {
		description = "would sign an intent"
	}
	switch {
	case change.Fallback != "":
		description += " with the fallback " + text.ShortDigest(change.Fallback)
	case !change.Remove:
		description += " with no fallback"
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "%s: %s\n", change.Name, description)
}
