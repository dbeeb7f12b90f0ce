package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"lading.dev/lading/artifacts/transfer"
)

type serveFlags struct {
	trust             trustFlags
	address           string
	certFile, keyFile string
}

func newServeCommand() *cobra.Command {
	var flags serveFlags
	cmd := &cobra.Command{
		Use:   "serve ARCHIVE...",
		Short: "Serve exported archives as a read-only registry",
		Long: `Verify the archives, serve their content until interrupted, and print the registry's URL.
Everything is served under its original host and path, such as docker.io/library/nginx. The registry also works as a
mirror of each of those hosts, for containerd and for agents. If two archives have the same image tag, the last one wins.

The registry has no authentication: anyone who can reach the address can pull everything.
It therefore listens on loopback by default.`,
		Example: `  lading serve site-1.tar
  lading serve site-1.tar site-2.tar --listen 10.0.0.5:5000 --tls-cert-file tls.crt --tls-key-file tls.key`,
		Args: cobra.MinimumNArgs(1),
		RunE: flags.run,
	}
	flags.trust.addFlags(cmd)
	cmd.Flags().StringVar(&flags.address, "listen", "127.0.0.1:5000", "address to listen on")
	cmd.Flags().StringVar(&flags.certFile, "tls-cert-file", "", "PEM certificate chain with which to serve HTTPS (default: plain HTTP)")
	cmd.Flags().StringVar(&flags.keyFile, "tls-key-file", "", "PEM key of that certificate")
	cmd.MarkFlagsRequiredTogether("tls-cert-file", "tls-key-file")
	return cmd
}

func (f *serveFlags) run(cmd *cobra.Command, files []string) error {
	ctx := cmd.Context()
	server := &http.Server{ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	scheme := "http"
	if f.certFile != "" {
		certificate, err := tls.LoadX509KeyPair(f.certFile, f.keyFile)
		if err != nil {
			return fmt.Errorf("read the certificate %q and its key %q: %w", f.certFile, f.keyFile, err)
		}
		server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{certificate}}
		scheme = "https"
	}
	var archives []*transfer.Archive
	var items []*transfer.Item
	for _, file := range transfer.DeduplicateArchives(files) {
		archive, err := transfer.OpenArchive(ctx, file)
		if err != nil {
			return err
		}
		defer archive.Close() // The archives are read until the server stops.
		if err := f.trust.verifyArchive(ctx, archive); err != nil {
			return err
		}
		archives = append(archives, archive)
		items = append(items, archive.Items...)
	}
	if err := reportSkippedEntries(items); err != nil {
		fmt.Fprintln(cmd.ErrOrStderr(), "Warning:", err)
	}
	var err error
	server.Handler, err = transfer.NewServer(ctx, archives, newProgress(cmd))
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", f.address)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	address := listener.Addr().(*net.TCPAddr)
	fmt.Fprintf(cmd.ErrOrStderr(), "Serving %s:\n", formatItemCounts(items))
	for _, item := range items {
		fmt.Fprintf(cmd.ErrOrStderr(), "  %s/%s\n", address, item.FormatServedReference())
	}
	if !address.IP.IsLoopback() {
		fmt.Fprintf(cmd.ErrOrStderr(), "Warning: the registry has no authentication, and other machines can reach %s.\n", address)
	}
	fmt.Fprintf(cmd.OutOrStdout(), "%s://%s\n", scheme, address)
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if server.TLSConfig != nil {
		listener = tls.NewListener(listener, server.TLSConfig)
	}
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// verifyArchive drops the unusable entries of archive's channels, and checks its signatures if any trust is configured.
func (t *trustFlags) verifyArchive(ctx context.Context, archive *transfer.Archive) error {
	if !t.isSet() {
		archive.SelectEntries(ctx, nil)
		return nil
	}
	policy, err := t.loadPolicy()
	if err != nil {
		return err
	}
	archive.SelectEntries(ctx, policy)
	return transfer.Verify(ctx, archive.Items, policy)
}
