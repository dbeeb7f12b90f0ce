package credential

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/issuer"
	"lading.dev/lading/pkg/kube"
)

const (
	hubTimeout    = 15 * time.Second
	issuerTimeout = time.Minute
)

// ErrNotEnrolled means that an agent has only its enrollment token.
var ErrNotEnrolled = errors.New("the cluster has not enrolled yet")

var errNoIssuer = errors.New("the hub has no issuer")

// session maintains the State for one version of the kubeconfig.
type session struct {
	options   Options
	file      *source
	setConfig func(config *rest.Config, namespace string)

	isLoaded bool
	// state is in use, and saved is what the Store has.
	state, saved State
	// isIssuerCurrent means that state.Issuer was compared with the hub's ConfigMap.
	isIssuerCurrent bool
}

func (s *session) loadState(ctx context.Context) error {
	if s.file.isRenewable() {
		stored, err := s.options.Store.Load(ctx)
		// An agent that may not read its Secret can still use the credential in its file.
		if err != nil && (s.file.isBootstrap || !apierrors.IsForbidden(err)) {
			return err
		}
		s.saved = stored
	}
	s.state = resolveState(s.saved, s.file, s.options.Cluster)
	s.isLoaded = true
	return nil
}

func (s *session) saveState(ctx context.Context) error {
	if s.state == s.saved {
		return nil
	}
	if err := s.options.Store.Save(ctx, s.state); err != nil {
		return err
	}
	s.saved = s.state
	return nil
}

// sync obtains a token if one is due, or if isFailing is true and the hub does not accept the current one.
func (s *session) sync(ctx context.Context, isFailing bool) error {
	if !s.isLoaded {
		if err := s.loadState(ctx); err != nil {
			return err
		}
		s.setConfig(s.state.newHubConfig(s.file), s.file.namespace)
	}
	if !s.file.isRenewable() {
		return nil
	}
	if s.file.isBootstrap {
		// The key is stored before it is sent, so that a restart continues the same enrollment.
		if err := s.saveState(ctx); err != nil {
			return err
		}
	}
	isDue := !time.Now().Before(s.state.RenewAt)
	if isDue || !s.isIssuerCurrent {
		s.discoverIssuer(ctx)
	}
	if s.state.Issuer.URL == "" {
		return errNoIssuer
	}
	isRejected := isFailing && s.checkHub(ctx, s.state) != nil
	if isDue || isRejected {
		if err := s.renewToken(ctx); err != nil {
			if isRejected {
				s.fallBackToFile(ctx)
			}
			return err
		}
	}
	return s.saveState(ctx)
}

// fallBackToFile returns to the token in the kubeconfig if the hub accepts that. It may outlive the issuer's.
func (s *session) fallBackToFile(ctx context.Context) {
	if s.file.isBootstrap || s.state.Token == "" {
		return
	}
	original := resolveState(State{}, s.file, s.options.Cluster)
	original.Issuer = s.state.Issuer
	if s.checkHub(ctx, original) == nil {
		s.state = original
		s.setConfig(s.file.config, s.file.namespace)
	}
}

// computeIdleTime returns the time until sync must be called again.
func (s *session) computeIdleTime(now time.Time) time.Duration {
	if !s.file.isRenewable() {
		return checkInterval
	}
	return min(checkInterval, s.state.RenewAt.Sub(now))
}

// discoverIssuer updates state.Issuer from the hub. After a failure, the known endpoint stays.
func (s *session) discoverIssuer(ctx context.Context) {
	config := s.state.newHubConfig(s.file)
	if config == nil {
		return
	}
	coreClient, err := typedcorev1.NewForConfig(config)
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, hubTimeout)
	defer cancel()
	configMap, err := coreClient.ConfigMaps(s.file.namespace).Get(ctx, issuer.Name, metav1.GetOptions{})
	if err != nil {
		return
	}
	if endpoint := issuer.ReadEndpoint(configMap); endpoint.URL != "" {
		s.state.Issuer = endpoint
		s.isIssuerCurrent = true
	}
}

func (s *session) renewToken(ctx context.Context) error {
	request := s.state.newRequest(s.file)
	requestCtx, cancel := context.WithTimeout(ctx, issuerTimeout)
	defer cancel()
	response, err := issuer.RequestToken(requestCtx, s.state.Issuer.NewConfig(s.file.config, ""), request)
	if err != nil {
		return err
	}
	renewed := s.state
	renewed.Token = response.Token
	// UTC drops the monotonic reading, which stops while a machine is suspended.
	renewed.RenewAt = time.Now().Add(time.Duration(response.LifetimeSeconds) * time.Second / 2).UTC()
	// The cluster may reach the hub at an address of its own, so it changes the address only if the issuer's works better.
	moved := renewed
	moved.Hub = response.Hub
	hubErr := s.checkHub(ctx, renewed)
	switch {
	case errors.Is(hubErr, ErrNotEnrolled):
		renewed = moved
	case hubErr != nil && moved != renewed && s.checkHub(ctx, moved) == nil:
		renewed = moved
	case hubErr != nil:
		// A token from an issuer whose hub this cluster does not reach must not replace one that may still be valid.
		return fmt.Errorf("the hub does not accept the new token: %w", hubErr)
	}
	s.state = renewed
	config := s.state.newHubConfig(s.file)
	s.setConfig(config, s.file.namespace)
	s.options.Log.Info("Obtained a token from the hub's issuer", "hub", config.Host, "key", issuer.ComputeFingerprint(request.Key), "renewAt", s.state.RenewAt)
	return nil
}

// checkHub returns an error unless the hub lets the credential in state read the cluster's Assignment.
func (s *session) checkHub(ctx context.Context, state State) error {
	config := state.newHubConfig(s.file)
	if config == nil {
		return ErrNotEnrolled
	}
	hubClient, err := kube.NewStaticClient(config)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, hubTimeout)
	defer cancel()
	err = hubClient.Get(ctx, client.ObjectKey{Namespace: state.Namespace, Name: state.Cluster}, &v1alpha1.Assignment{})
	// A proxy's 404 has no details.
	if apierrors.IsNotFound(err) && !kube.IsMissingCRD(err) {
		return nil
	}
	return err
}
