package main

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/cmd/lading/internal/doctor"
)

type doctorFlags struct {
	kube    kubeFlags
	trust   trustFlags
	source  sourceFlags
	output  outputFlag
	options doctor.Options
}

func newDoctorCommand() *cobra.Command {
	var d doctorFlags
	cmd := &cobra.Command{
		Use:   "doctor [REF...]",
		Short: "Check the hub, registry, mirrors, trust policy and credential, and suggest fixes",
		Long: `Check the hub or agent in the namespace. Then check that every mirror and registry serves each deployed bundle,
or each REF. The command accepts the agent's flags: pass them to check that agent's configuration.
It changes nothing. The exit status is 1 if a check fails, and 0 if there are only warnings.`,
		Example: `  lading doctor -n lading-system
  lading doctor -n lading-system --trust trust.yaml --mirrors mirrors.yaml --hub-kubeconfig hub.kubeconfig --cluster store-17
  lading doctor registry.example.com/shop@sha256:1f3a… --public-key cosign.pub`,
		RunE: d.run,
	}
	d.kube.addFlags(cmd)
	d.trust.addFlags(cmd)
	d.source.addFlags(cmd)
	d.output.addFlags(cmd)
	flags := cmd.Flags()
	flags.Lookup("cache-dir").Usage = "the agent's cache directory, to check that it is writable"
	flags.Lookup("cache-size").Hidden = true
	flags.StringVar(&d.options.HubKubeconfig, "hub-kubeconfig", "", "an agent's hub or bootstrap kubeconfig, to check its credential and permissions")
	flags.StringVar(&d.options.ClusterName, "cluster", "", "that agent's cluster name on the hub")
	flags.StringVar(&d.options.AgeKeyFile, "sops-age-key", "", "`file` of age keys, to validate and print their public keys")
	flags.DurationVar(&d.options.Timeout, "timeout", 10*time.Second, "timeout of each request")
	flags.StringVar(&d.options.HubKubeconfig, "bootstrap-kubeconfig", "", "the same as --hub-kubeconfig")
	// The agent's other flags are ignored, so that its command line can be reused.
	newAgentCommand().Flags().VisitAll(func(flag *pflag.Flag) {
		if flags.Lookup(flag.Name) == nil {
			flags.AddFlag(&pflag.Flag{Name: flag.Name, Value: flag.Value, NoOptDefVal: flag.NoOptDefVal, Hidden: true})
		}
	})
	return cmd
}

func (d *doctorFlags) run(cmd *cobra.Command, args []string) (err error) {
	options := d.options
	if options.HubKubeconfig != "" && options.ClusterName == "" {
		return errors.New("the agent's kubeconfig needs --cluster, its name on the hub")
	}
	options.References, err = registry.ParseReferences(args)
	if err != nil {
		return err
	}
	options.Cluster = d.kube.ConfigOptions
	options.AddAdvice = addAdvice
	options.CacheDir = d.source.options.CacheDir
	options.Mirrors = d.source.options.Mirrors
	options.Mirrors.Registry = d.source.registry.options
	if d.trust.isSet() {
		options.LoadPolicy = d.trust.loadPolicy
	}
	findings := doctor.Run(cmd.Context(), options)
	if err := d.output.print(cmd, findings, func(w io.Writer) { printFindings(w, findings) }); err != nil {
		return err
	}
	if failedCount := findings.Count(doctor.Failed); failedCount > 0 {
		return fmt.Errorf("%d of %d checks failed", failedCount, len(findings))
	}
	return nil
}

func printFindings(w io.Writer, findings doctor.Findings) {
	for _, finding := range findings {
		fmt.Fprintf(w, "%s\t%s\t%s\n", finding.Level, finding.Check, finding.Message)
		if finding.Fix != "" {
			fmt.Fprintf(w, "\t\t-> %s\n", finding.Fix)
		}
	}
}
