package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"lading.dev/lading/artifacts/registry"
	"lading.dev/lading/cmd/lading/internal/dashboard"
)

func newUICommand() *cobra.Command {
	var (
		kube         kubeFlags
		registries   registryFlags
		isAll        bool
		address      string
		allowedHosts []string
	)
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Serve a live, read-only dashboard",
		Long: `Serve a dashboard of the namespace and of the other environments of its controller, and print its URL.
It reads the hub with your kubeconfig, and the registry, for members and diffs, with your credentials.

The dashboard has no authentication: anyone who can reach the address sees what those can read.
It therefore listens on loopback by default.`,
		Example: `  lading ui -n lading-system
  lading ui --listen 127.0.0.1:9000 --allow-host lading.example.com`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, namespace, err := kube.newClient()
			if err != nil {
				return err
			}
			registryClient, err := registry.NewClient(registries.options)
			if err != nil {
				return err
			}
			ctx := cmd.Context()
			listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
			if err != nil {
				return fmt.Errorf("%w; choose another address with --listen", err)
			}
			boundAddress := listener.Addr().(*net.TCPAddr)
			if !boundAddress.IP.IsLoopback() {
				fmt.Fprintf(cmd.ErrOrStderr(), "Warning: the dashboard has no authentication, and other machines can reach %s.\n", boundAddress)
			}
			kube.Namespace = namespace
			ui := dashboard.New(kube.getConnection(), registryClient)
			go ui.Watch(ctx, c, dashboard.WatchOptions{AllNamespaces: isAll, DescribeError: addAdvice})
			server := &http.Server{Handler: ui.Handler(append(allowedHosts, address, boundAddress.String())...), ReadHeaderTimeout: 10 * time.Second}
			context.AfterFunc(ctx, func() { _ = server.Close() })
			fmt.Fprintf(cmd.OutOrStdout(), "http://%s/\n", boundAddress)
			if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				return err
			}
			return nil
		},
	}
	kube.addFlags(cmd)
	registries.addFlags(cmd)
	cmd.Flags().BoolVarP(&isAll, "all-namespaces", "A", false, "show every environment that you can read")
	cmd.Flags().StringVar(&address, "listen", "127.0.0.1:8420", "address to listen on")
	cmd.Flags().StringSliceVar(&allowedHosts, "allow-host", nil, "additional host names to accept in requests, such as a proxy's")
	return cmd
}
