package doctor

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/controllers/agent/credential"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/kube"
)

const credentialCheck = "credential"

func (c *checker) formatRotateFix() string {
	return fmt.Sprintf("on the hub, run lading cluster rotate %s --kubeconfig-out %[1]s.kubeconfig, and give this agent that file", c.options.ClusterName)
}

// loadRenewedCredential returns the token that the agent has from the issuer. The configuration is nil if there is none.
func (c *checker) loadRenewedCredential(ctx context.Context) (*rest.Config, string, error) {
	config, namespace, err := c.options.Cluster.Load()
	if err != nil {
		return nil, "", err
	}
	config.Timeout = c.options.Timeout
	store, err := credential.NewSecretStore(config, namespace)
	if err != nil {
		return nil, "", err
	}
	return credential.LoadRenewed(ctx, c.options.HubKubeconfig, c.options.ClusterName, store)
}

// checkCredential connects to the hub with an agent's credential, and checks its permissions.
func (c *checker) checkCredential(ctx context.Context) {
	if c.options.HubKubeconfig == "" {
		return
	}
	config, namespace, err := c.loadRenewedCredential(ctx)
	if errors.Is(err, credential.ErrNotEnrolled) {
		c.addError(credentialCheck, err, "read the agent's log, and run lading cluster token list on the hub")
		return
	}
	isRenewed := config != nil
	if !isRenewed {
		config, namespace, err = kube.ConfigOptions{Kubeconfig: c.options.HubKubeconfig}.Load()
	}
	if err != nil {
		c.addError(credentialCheck, err, "use the file that lading cluster add wrote")
		return
	}
	expiry := getCredentialExpiry(config)
	switch {
	case expiry.IsZero():
	case isRenewed && time.Until(expiry) < 0:
		c.findings.add(Failed, credentialCheck, "the token from the issuer expired on "+expiry.Format(time.DateOnly), "read the agent's log for why it cannot renew it")
		return
	case isRenewed:
	case time.Until(expiry) < 0:
		c.findings.add(Failed, credentialCheck, "the credential expired on "+expiry.Format(time.DateOnly), c.formatRotateFix())
		return
	case time.Until(expiry) < expiryWarningPeriod:
		c.findings.add(Warning, credentialCheck, "the credential expires on "+expiry.Format(time.DateOnly), c.formatRotateFix())
	}
	kubeClient := c.connect(ctx, credentialCheck, config)
	if kubeClient == nil {
		return
	}
	key := client.ObjectKey{Namespace: namespace, Name: c.options.ClusterName}
	err = kubeClient.Get(ctx, key, &v1alpha1.Assignment{})
	switch {
	case apierrors.IsForbidden(err):
		c.findings.add(Failed, credentialCheck, fmt.Sprintf("the credential may not read the Assignment %s", key),
			"check that --cluster is the name that it was issued for; if so, "+c.formatRotateFix())
	case apierrors.IsNotFound(err):
		c.findings.add(Failed, credentialCheck, fmt.Sprintf("the hub has no Assignment %s", key), "check that the hub has this Cluster, and that lading controller runs there")
	case err != nil:
		c.addError(credentialCheck, err, "")
	default:
		c.checkPermissions(ctx, kubeClient, key, config.Host)
	}
}

func (c *checker) checkPermissions(ctx context.Context, kubeClient client.Client, key client.ObjectKey, host string) {
	isAllowed := func(verb, resource, subresource, name string) (bool, error) {
		review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
			Namespace: key.Namespace, Verb: verb, Group: v1alpha1.GroupVersion.Group, Resource: resource, Subresource: subresource, Name: name,
		}}}
		err := kubeClient.Create(ctx, review)
		return review.Status.Allowed, err
	}
	canWriteReport, err := isAllowed("update", "reports", "status", key.Name)
	if err != nil {
		c.findings.add(Warning, credentialCheck, "the credential can read its Assignment, but its other permissions cannot be checked: "+err.Error(), "")
		return
	}
	if !canWriteReport {
		c.findings.add(Failed, credentialCheck, "the credential may not write its Report, so the hub considers this cluster offline", c.formatRotateFix())
		return
	}
	c.findings.addOK(credentialCheck, "%s reads its Assignment and may write its Report on %s", key.Name, host)
	if canUpdateBundles, _ := isAllowed("update", "bundles", "", ""); canUpdateBundles {
		c.findings.add(Warning, credentialCheck, "the credential may also change Bundles, so anyone who compromises this cluster controls all the others",
			"use the file that lading cluster add writes")
	}
}

// getCredentialExpiry returns the expiry of the client certificate or JWT in config, or zero if there is none.
func getCredentialExpiry(config *rest.Config) time.Time {
	if pair, err := tls.X509KeyPair(config.CertData, config.KeyData); err == nil {
		return pair.Leaf.NotAfter
	}
	parts := strings.Split(config.BearerToken, ".")
	if len(parts) != 3 {
		return time.Time{}
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil {
		return time.Time{}
	}
	var claims struct{ Exp int64 }
	if err := json.Unmarshal(payload, &claims); err != nil || claims.Exp <= 0 {
		return time.Time{}
	}
	return time.Unix(claims.Exp, 0)
}
