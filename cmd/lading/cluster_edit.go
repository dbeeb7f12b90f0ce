package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/pkg/api/v1alpha1"
	ladingclient "lading.dev/lading/pkg/client"
	"lading.dev/lading/pkg/parallel"
	"lading.dev/lading/pkg/target"
)

const maxConcurrentEdits = 16

// clusterEditFlags are shared by the commands that change a Cluster's facts.
type clusterEditFlags struct {
	kube   kubeFlags
	dryRun bool
}

func (f *clusterEditFlags) addFlags(cmd *cobra.Command) {
	f.kube.addFlags(cmd)
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "print the result, and change nothing")
}

// editClusters calls mutate concurrently on the Clusters names, and prints the Bundles that each gains and loses.
func (f *clusterEditFlags) editClusters(cmd *cobra.Command, names []string, mutate func(*v1alpha1.Cluster) error) error {
	var c client.Client
	c, namespace, err := f.kube.newClient()
	if err != nil {
		return err
	}
	suffix := ""
	if f.dryRun {
		c = client.NewDryRunClient(c)
		suffix = " (dry run)"
	}
	editor, err := ladingclient.NewClusterEditor(cmd.Context(), c, namespace)
	if err != nil {
		return err
	}
	changes, errs := parallel.MapAll(maxConcurrentEdits, names, func(name string) (ladingclient.ClusterChange, error) {
		return editor.Edit(cmd.Context(), name, mutate)
	})
	for i, name := range names {
		if errs[i] != nil {
			continue
		}
		change := changes[i]
		fmt.Fprintf(cmd.OutOrStdout(), "%s: %s%s\n", name, change.Action, suffix)
		printNames(cmd, "now targeted by", change.Gained)
		printNames(cmd, "no longer targeted by, and keeps running", change.Orphaned)
		printNames(cmd, "no longer targeted by, and uninstalls", change.Uninstalled)
	}
	return errors.Join(errs...)
}

func printNames(cmd *cobra.Command, heading string, names []string) {
	if len(names) > 0 {
		fmt.Fprintf(cmd.OutOrStdout(), "  %s: %s\n", heading, strings.Join(names, ", "))
	}
}

func newClusterLabelCommand() *cobra.Command {
	var flags clusterEditFlags
	cmd := &cobra.Command{
		Use:   "label NAME... KEY=VALUE|KEY-...",
		Short: "Set or remove labels of clusters",
		Long: `Set each KEY=VALUE and remove each KEY-. Print the bundles that start or stop targeting each cluster.
A label that the agent sets itself overrides the hub's on that cluster.`,
		Example: "  lading cluster label edge-1 edge-2 ring=canary pilot-",
		Args:    cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			edit, err := parseLabelEdit(args)
			if err != nil {
				return err
			}
			return flags.editClusters(cmd, edit.clusters, func(cluster *v1alpha1.Cluster) error {
				cluster.Labels = labels.Merge(cluster.Labels, edit.set)
				maps.DeleteFunc(cluster.Labels, func(key, _ string) bool { return edit.removed[key] })
				return nil
			})
		},
	}
	flags.addFlags(cmd)
	return cmd
}

// labelEdit is the arguments of cluster label.
type labelEdit struct {
	clusters []string
	set      map[string]string
	removed  map[string]bool
}

func parseLabelEdit(args []string) (labelEdit, error) {
	edit := labelEdit{set: map[string]string{}, removed: map[string]bool{}}
	for _, arg := range args {
		key, value, isSet := strings.Cut(arg, "=")
		isRemoved := false
		if !isSet {
			key, isRemoved = strings.CutSuffix(arg, "-")
		}
		if !isSet && !isRemoved {
			edit.clusters = append(edit.clusters, arg)
			continue
		}
		if err := validateLabel(key, value); err != nil {
			return edit, fmt.Errorf("%s %w", arg, err)
		}
		if _, wasSet := edit.set[key]; wasSet || edit.removed[key] {
			return edit, fmt.Errorf("the label %s is given twice; give it once", key)
		}
		if isSet {
			edit.set[key] = value
		} else {
			edit.removed[key] = true
		}
	}
	if len(edit.clusters) == 0 || len(edit.clusters) == len(args) {
		return edit, errors.New("expected at least one cluster name, and at least one KEY=VALUE or KEY-")
	}
	return edit, nil
}

// validateLabel returns an error whose text follows the label as it was typed.
func validateLabel(key, value string) error {
	if problems := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...); len(problems) > 0 {
		return fmt.Errorf("is not a valid Kubernetes label: %s", strings.Join(problems, "; "))
	}
	return nil
}

func newClusterSetValuesCommand() *cobra.Command {
	var flags clusterEditFlags
	var file string
	var replace bool
	cmd := &cobra.Command{
		Use:   "set-values NAME... --values-file FILE",
		Short: "Change the template values of clusters",
		Long: `Merge the file into each Cluster's template values, which bundles read as .ClusterValues. A null removes its key.
The values are stored on the hub in plain text, so keep secrets out of them.`,
		Example: "  lading cluster set-values edge-1 --values-file edge-1.yaml",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			data, err := os.ReadFile(file)
			if err != nil {
				return err
			}
			values, err := target.ParseValues(file, data)
			if err != nil {
				return err
			}
			if values == nil && !replace {
				return fmt.Errorf("%s has no values; to remove all of a cluster's values, add --replace", file)
			}
			return flags.editClusters(cmd, args, func(cluster *v1alpha1.Cluster) error {
				return ladingclient.SetTemplateValues(cluster, values, replace)
			})
		},
	}
	flags.addFlags(cmd)
	cmd.Flags().StringVar(&file, "values-file", "", "YAML `file` of template values (required)")
	cmd.Flags().BoolVar(&replace, "replace", false, "remove the values that the file does not have")
	_ = cmd.MarkFlagRequired("values-file")
	return cmd
}
