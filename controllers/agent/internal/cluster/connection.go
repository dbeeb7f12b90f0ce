package cluster

import (
	"fmt"
	"net/http"
	"sync"

	"k8s.io/client-go/discovery"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
)

// Connection is the agent's connection to its API server. All releases share it.
type Connection struct {
	// Namespace is the agent's namespace.
	Namespace string

	config          *rest.Config
	transport       http.RoundTripper
	discoveryClient *discovery.DiscoveryClient
	// clients maps a service account name to its *Client.
	clients sync.Map

	discoveryMutex sync.Mutex
	discoveryCache *DiscoveryCache
}

// Connect returns a Connection for the agent in namespace. It sends no request.
func Connect(config *rest.Config, namespace string) (*Connection, error) {
	config = rest.CopyConfig(config)
	// A warning can quote a confidential value.
	config.WarningHandler = rest.NoWarnings{}
	// Within a cluster, compression costs the API server more time than it saves on the network.
	config.DisableCompression = true
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", config.Host, err)
	}
	discoveryClient, err := discovery.NewDiscoveryClientForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", config.Host, err)
	}
	return &Connection{Namespace: namespace, config: config, transport: httpClient.Transport, discoveryClient: discoveryClient}, nil
}

// Impersonate returns the client for serviceAccount in the agent's namespace, or the agent's own client if serviceAccount is empty.
func (c *Connection) Impersonate(serviceAccount string) (*Client, error) {
	if client, found := c.clients.Load(serviceAccount); found {
		return client.(*Client), nil
	}
	httpClient := &http.Client{Transport: c.transport}
	if serviceAccount != "" {
		user := transport.ImpersonationConfig{UserName: "system:serviceaccount:" + c.Namespace + ":" + serviceAccount}
		httpClient.Transport = transport.NewImpersonatingRoundTripper(user, c.transport)
	}
	coreClient, err := corev1.NewForConfigAndClient(c.config, httpClient)
	if err != nil {
		return nil, err
	}
	client := &Client{ServiceAccount: serviceAccount, Core: coreClient}
	client.agent = client
	if serviceAccount != "" {
		client.agent, err = c.Impersonate("")
		if err != nil {
			return nil, err
		}
	}
	stored, _ := c.clients.LoadOrStore(serviceAccount, client)
	return stored.(*Client), nil
}
