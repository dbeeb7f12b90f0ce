package credential

import (
	"context"
	"errors"
	"fmt"
	"os"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"lading.dev/lading/pkg/filewatch"
	"lading.dev/lading/pkg/issuer"
	"lading.dev/lading/pkg/kube"
)

// The errors of a kubeconfig of the other type.
var (
	ErrEnrollmentToken    = errors.New("the file is an enrollment token, not a cluster's credential")
	ErrNotEnrollmentToken = errors.New("the file is not an enrollment token from lading cluster token create")
)

// source is one version of the kubeconfig that the agent was given.
type source struct {
	// config reaches the hub, or the issuer if isBootstrap is true.
	config      *rest.Config
	namespace   string
	isBootstrap bool
	// issuer is zero if the file names none.
	issuer issuer.Endpoint
	// hash identifies the file's content.
	hash string
}

func loadSource(path string, isBootstrap bool, readFile filewatch.ReadFile) (*source, error) {
	content, err := readFile(path)
	if err != nil {
		return nil, err
	}
	file, err := clientcmd.Load(content)
	if err != nil {
		return nil, fmt.Errorf("parse the kubeconfig: %w", err)
	}
	current := file.Contexts[file.CurrentContext]
	isEnrollmentToken := current != nil && current.Cluster == issuer.Name
	if isEnrollmentToken && !isBootstrap {
		return nil, ErrEnrollmentToken
	}
	if isBootstrap && !isEnrollmentToken {
		return nil, ErrNotEnrollmentToken
	}
	loaded := &source{isBootstrap: isBootstrap, hash: issuer.HashKey(string(content))}
	loaded.config, loaded.namespace, err = kube.ConfigOptions{Kubeconfig: path}.Load()
	if err != nil {
		return nil, err
	}
	if _, err := rest.TLSConfigFor(loaded.config); err != nil {
		return nil, err
	}
	if cluster := file.Clusters[issuer.Name]; cluster != nil {
		loaded.issuer = issuer.Endpoint{URL: cluster.Server, CA: string(cluster.CertificateAuthorityData)}
	}
	return loaded, nil
}

// isRenewable is false for a client certificate, an exec plugin and the pod's own service account.
func (s *source) isRenewable() bool {
	return s.isBootstrap || issuer.FindSecretName(s.config.BearerToken) != ""
}

// LoadRenewed returns the configuration and the namespace of an agent with the kubeconfig at path, which may be of either
// type. The configuration is nil unless store has a token from the issuer.
func LoadRenewed(ctx context.Context, path, cluster string, store Store) (*rest.Config, string, error) {
	file, err := loadSource(path, false, os.ReadFile)
	if errors.Is(err, ErrEnrollmentToken) {
		file, err = loadSource(path, true, os.ReadFile)
	}
	if err != nil {
		return nil, "", err
	}
	stored, err := store.Load(ctx)
	if err != nil {
		return nil, "", err
	}
	state := resolveState(stored, file, cluster)
	switch {
	case state.Token != "":
		return state.newHubConfig(file), file.namespace, nil
	case file.isBootstrap:
		return nil, "", ErrNotEnrolled
	}
	return nil, "", nil
}
