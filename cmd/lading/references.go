package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/pkg/api/v1alpha1"
	ladingclient "lading.dev/lading/pkg/client"
)

const abbreviationHelp = `

A reference may have a short digest. It may also be a NAME, NAME@DIGEST or DIGEST that is deployed in the namespace.`

// referenceArguments describes which of a command's arguments are references.
type referenceArguments struct {
	// firstOnly and exceptLast exclude arguments that are not references.
	firstOnly, exceptLast bool
	// orDirectory means that an existing directory takes precedence over a deployed name.
	orDirectory bool
	// withIntent means that a name alone stands for the Bundle's deployment intent, if it has one.
	withIntent bool
	// isSigned reports whether the command signs the reference, which must then not depend on a lookup.
	isSigned func(*cobra.Command) bool
}

// referenceCommands lists the commands whose arguments are references.
var referenceCommands = map[string]referenceArguments{
	"render":  {orDirectory: true},
	"diff":    {orDirectory: true},
	"inspect": {},
	"verify":  {},
	"export":  {withIntent: true},
	"doctor":  {},
	"pull":    {firstOnly: true},
	"copy":    {exceptLast: true, withIntent: true},
	"sign":    {isSigned: func(*cobra.Command) bool { return true }},
	"deploy":  {isSigned: hasSigningFlag},
}

func hasSigningFlag(cmd *cobra.Command) bool {
	return cmd.Flags().Changed("key") || cmd.Flags().Changed("signing-config")
}

// acceptAbbreviations makes cmd expand abbreviated references in its arguments before it runs.
func acceptAbbreviations(cmd *cobra.Command, arguments referenceArguments) {
	if cmd.Flags().Lookup("kubeconfig") == nil {
		new(kubeFlags).addFlags(cmd)
	}
	if cmd.Long == "" {
		cmd.Long = cmd.Short + "."
	}
	cmd.Long += abbreviationHelp
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		for i, arg := range args {
			if (arguments.firstOnly && i > 0) || (arguments.exceptLast && i == len(args)-1) {
				break
			}
			if _, err := os.Stat(arg); !ladingclient.IsAbbreviated(arg) || (arguments.orDirectory && err == nil) {
				continue
			}
			reference, err := expandReference(cmd, arg, arguments.withIntent)
			switch {
			case err != nil && arguments.orDirectory:
				return cmd.FlagErrorFunc()(cmd, fmt.Errorf("%s is not a directory, and looking it up as a deployed name failed: %w", arg, err))
			case err != nil:
				return fmt.Errorf("%s is not a full reference, and looking it up failed: %w", arg, err)
			case arguments.isSigned != nil && arguments.isSigned(cmd):
				return fmt.Errorf("a lookup must not choose what is signed, so pass the full reference; %s resolves to %s", arg, reference)
			}
			args[i] = reference
		}
		return run(cmd, args)
	}
}

// expandReference looks up REPOSITORY@DIGEST in the registry, and any other abbreviation in the namespace. A digest that
// the namespace has no record of is looked up in its repositories.
func expandReference(cmd *cobra.Command, abbreviation string, withIntent bool) (string, error) {
	if repository, prefix, _ := strings.Cut(abbreviation, "@"); strings.Contains(repository, "/") {
		registryClient, err := readRegistryFlags(cmd).newClient(cmd)
		if err != nil {
			return "", err
		}
		reference, err := registryClient.ExpandDigest(cmd.Context(), repository, prefix)
		return reference.String(), err
	}
	kube := readKubeFlags(cmd)
	c, namespace, err := kube.newClient()
	if err != nil {
		return "", err
	}
	if withIntent && !strings.Contains(abbreviation, "@") {
		var bundle v1alpha1.Bundle
		// ResolveReference reports a failure to read the Bundle.
		if err := c.Get(cmd.Context(), client.ObjectKey{Namespace: namespace, Name: abbreviation}, &bundle); err == nil && bundle.Spec.Intent != "" {
			return bundle.Spec.Repository + "@" + bundle.Spec.Intent, nil
		}
	}
	artifact, err := ladingclient.ResolveReference(cmd.Context(), c, namespace, abbreviation)
	if !errors.Is(err, ladingclient.ErrUnknownRevision) {
		return artifact.Reference(), err
	}
	registryClient, clientErr := readRegistryFlags(cmd).newClient(cmd)
	if clientErr != nil {
		return "", clientErr
	}
	reference, searchErr := ladingclient.SearchRepositories(cmd.Context(), c, registryClient, namespace, abbreviation)
	if reference.Digest == "" {
		return "", errors.Join(err, searchErr)
	}
	return reference.String(), nil
}
