package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/pkg/api/v1alpha1"
	ladingclient "lading.dev/lading/pkg/client"
)

// promoteFromEnvironment deploys the revision of name that is proven in the environment of --from.
func (p *promoteCommand) promoteFromEnvironment(cmd *cobra.Command, name string) error {
	revision, err := p.readProvenRevision(cmd, name)
	if err != nil {
		return err
	}
	signing, err := p.deploy.intent.loadSigning(cmd, &p.deploy.registry)
	if err != nil {
		return err
	}
	if signing != nil {
		revision.Commit, err = signing.CheckPromotion(cmd.Context(), client.ObjectKey{Namespace: p.from, Name: name}, revision.Artifact, p.digest)
		if err != nil {
			return err
		}
	}
	if !cmd.Flags().Changed("commit") {
		if err := cmd.Flags().Set("commit", revision.Commit); err != nil {
			return err
		}
	}
	p.deploy.options.Cause = v1alpha1.CausePromote
	p.deploy.options.ExpectedName = name
	if p.deploy.options.DryRun {
		return p.runDryRun(cmd, name, revision.Reference())
	}
	return p.deploy.run(cmd, []string{revision.Reference()})
}

func (p *promoteCommand) readProvenRevision(cmd *cobra.Command, name string) (v1alpha1.Revision, error) {
	switch {
	case p.from == "":
		return v1alpha1.Revision{}, errors.New("--from is empty; pass the namespace of an environment")
	case cmd.Flags().Changed("digest") && p.digest == "":
		return v1alpha1.Revision{}, errors.New("--digest is empty; pass a digest or omit the flag")
	}
	source := p.deploy.manage.kube
	_, destination, err := source.Load()
	if err != nil {
		return v1alpha1.Revision{}, err
	}
	if p.from == destination && p.fromContext == "" {
		return v1alpha1.Revision{}, fmt.Errorf("--from and the destination are both the namespace %s; select the destination with -n, or another hub with --from-context", destination)
	}
	source.Context = cmp.Or(p.fromContext, source.Context)
	source.Namespace = p.from
	c, _, err := source.newClient()
	if err != nil {
		return v1alpha1.Revision{}, fmt.Errorf("--from-context: %w", err)
	}
	revision, err := ladingclient.ReadProvenRevision(cmd.Context(), c, client.ObjectKey{Namespace: p.from, Name: name}, p.digest)
	if err != nil {
		return revision, &sourceError{cause: err, next: source.formatCommand("status", name)}
	}
	return revision, nil
}

// sourceError is an error in the environment of --from. It has no Unwrap method, because the advice and the next steps
// for its cause would name the destination.
type sourceError struct {
	cause error
	next  string
}

func (e *sourceError) Error() string {
	if notFound, ok := errors.AsType[*ladingclient.NotFoundError](e.cause); ok {
		return "--from: " + notFound.Error() + "; check the name, --from and --from-context"
	}
	return "--from: " + addAdvice(e.cause).Error() + formatNextLines(e.next)
}

// runDryRun prints what deploying reference would change in the Bundle, and then in each cluster's objects.
func (p *promoteCommand) runDryRun(cmd *cobra.Command, name, reference string) error {
	manage := &p.deploy.manage
	differ := diffFlags{bundles: bundleFlags{registry: p.deploy.registry}, facts: factsFlags{kube: manage.kube}, output: manage.output}
	stdout := cmd.OutOrStdout()
	defer cmd.SetOut(stdout)
	var changes, differences bytes.Buffer
	cmd.SetOut(&changes)
	if err := p.deploy.run(cmd, []string{reference}); err != nil {
		return err
	}
	if targets := p.deploy.options.Targets; len(targets) > 0 {
		differ.retargetedName = name
		differ.targets = targets
	}
	cmd.SetOut(&differences)
	err := differ.run(cmd, []string{reference})
	if exit, ok := errors.AsType[*exitError](err); ok && exit.code == exitDifferent {
		err = nil
	}
	cmd.SetOut(stdout)
	if !manage.output.json || differences.Len() == 0 {
		fmt.Fprint(stdout, changes.String(), differences.String())
		return err
	}
	return errors.Join(err, manage.output.print(cmd, map[string]json.RawMessage{"changes": changes.Bytes(), "diff": differences.Bytes()}, nil))
}
