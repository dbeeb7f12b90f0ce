package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"lading.dev/lading/artifacts"
	"lading.dev/lading/artifacts/channel"
	"lading.dev/lading/artifacts/registry"
)

func newInspectCommand() *cobra.Command {
	var (
		registries registryFlags
		output     outputFlag
		listFiles  bool
	)
	cmd := &cobra.Command{
		Use:   "inspect REF",
		Short: "Describe a bundle or an application in a registry",
		Long: `Show a bundle's name, layers, vendored sources, signatures and options, or an application's members.
For REPOSITORY:CHANNEL, show the channel's entries.
Layers are fetched only with --files. Signatures are listed but not verified; use lading verify for that.`,
		Example: `  lading inspect registry.example.com/shop@sha256:1f3a…
  lading inspect registry.example.com/shop@sha256:1f3a… --files -o json`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, err := registries.newClient(cmd)
			if err != nil {
				return err
			}
			if channel.IsReference(args[0]) {
				return showChannel(cmd, client, args[0], output)
			}
			ref, err := registry.ParseReference(args[0])
			if err != nil {
				return err
			}
			description, err := artifacts.Inspect(cmd.Context(), client, ref, listFiles)
			if err != nil {
				return err
			}
			errs := []error{output.print(cmd, description, func(w io.Writer) { printDescription(w, description) })}
			for _, member := range description.Members {
				if member.Error != "" {
					errs = append(errs, errors.New(member.Error))
				}
			}
			return errors.Join(errs...)
		},
	}
	registries.addFlags(cmd)
	output.addFlags(cmd)
	cmd.Flags().BoolVar(&listFiles, "files", false, "also list the files, which fetches the layers")
	return cmd
}

// printDescription quotes the artifact's free text, so that it cannot inject terminal escape sequences.
func printDescription(w io.Writer, description *artifacts.Description) {
	formatSize := func(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
	signatures := "none"
	if len(description.Signatures) > 0 {
		signatures = strings.Join(description.Signatures, ", ") + " (not verified)"
	}
	fmt.Fprintf(w, "Name:\t%s\nKind:\t%s\nReference:\t%s\nForm:\t%s\nSize:\t%s\nSignatures:\t%s\n",
		description.Name, description.Kind, description.Reference, description.Form, formatSize(description.Size), signatures)
	if len(description.Requires) > 0 {
		fmt.Fprintf(w, "Requires:\t%q\n", description.Requires)
	}
	for _, dependency := range description.Dependencies {
		fmt.Fprintf(w, "Refers to:\t%s\n", dependency)
	}
	if len(description.Members) > 0 {
		fmt.Fprintf(w, "Prune:\t%t\n\nMEMBER\tSIZE\tDIGEST\n", description.Prune)
	}
	for _, member := range description.Members {
		size := formatSize(member.Size)
		if member.Error != "" {
			size = "unreadable"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\n", member.Name, size, member.Reference.Digest)
	}
	if len(description.Layers) > 0 {
		fmt.Fprintln(w, "\nLAYER\tSIZE\tDIGEST")
	}
	for _, layer := range description.Layers {
		fmt.Fprintf(w, "%q\t%s\t%.19s\n", layer.Path, formatSize(layer.Size), layer.Digest)
	}
	if len(description.Sources) > 0 {
		fmt.Fprintln(w, "\nSOURCE\tRESOLVED\tPATH")
	}
	for _, source := range description.Sources {
		fmt.Fprintf(w, "%q\t%q\t%q\n", source.Requested, source.Resolved, source.Path)
	}
	if len(description.Images) > 0 {
		fmt.Fprintln(w, "\nLOCKED IMAGE\tDIGEST")
	}
	for _, image := range description.Images {
		fmt.Fprintf(w, "%q\t%q\n", image.Name, cmp.Or(image.Digest.String(), "unpinned"))
	}
	if len(description.Files) > 0 {
		fmt.Fprintln(w, "\nFILE\tSIZE")
	}
	for _, file := range description.Files {
		fmt.Fprintf(w, "%s\t%s\n", file.Path, formatSize(file.Size))
	}
	if len(description.Options) > len("{}") {
		printYAMLSection(w, "Options", description.Options)
	}
	if description.Intent != nil {
		printYAMLSection(w, "Intent", description.Intent)
	}
}

// printYAMLSection prints nothing if value cannot be encoded.
func printYAMLSection(w io.Writer, title string, value any) {
	encoded, err := yaml.Marshal(value)
	if err != nil {
		return
	}
	fmt.Fprintf(w, "\n%s:\n", title)
	for line := range strings.Lines(string(encoded)) {
		fmt.Fprint(w, "  ", line)
	}
}
