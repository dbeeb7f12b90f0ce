// Package channel is the agent's channel controller. It polls a channel, and writes the revisions that its deployment
// intents allow as Releases. It deploys nothing itself, and a missing channel or entry never changes a Release.
package channel

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/artifacts/source"
	"lading.dev/lading/controllers/agent/intent"
	"lading.dev/lading/pkg/kube"
	"lading.dev/lading/pkg/parallel"
)

// DefaultInterval keeps idle traffic under 1 MiB a day even if each poll needs two TLS handshakes and a new token.
const DefaultInterval = time.Hour

const (
	// maxJitter is the largest fraction of the interval that is added to it at random.
	maxJitter = 0.2
	// firstRetryDelay follows a failed poll or a refusal. It doubles with each further one.
	firstRetryDelay = 5 * time.Second
	// maxRetryIntervals bounds the delay after a refusal, in poll intervals. A refusal can last indefinitely, and each
	// retry costs several requests.
	maxRetryIntervals = 8
	// pollTimeout bounds the download of the index.
	pollTimeout = 5 * time.Minute
)

// Options configure a Controller.
type Options struct {
	// Repository and Name identify the channel.
	Repository, Name string
	// Interval is the time between polls. It defaults to DefaultInterval.
	Interval time.Duration
	// Cluster and Version are the agent's, for the channel's status.
	Cluster, Version string
	// Config and Namespace locate the Releases.
	Config    *rest.Config
	Namespace string
	Source    *source.Source
	Intents   *intent.Gate
	// OnPoll receives the result of each poll.
	OnPoll func(error)
	// Registerer, if set, receives the controller's metrics.
	Registerer prometheus.Registerer
}

// Controller follows one channel.
type Controller struct {
	options       Options
	client        client.Client
	status        *statusWriter
	configChanged parallel.Signal
}

// New returns a Controller and registers its metrics. It sends no request.
func New(options Options) (*Controller, error) {
	options.Interval = cmp.Or(options.Interval, DefaultInterval)
	releaseClient, err := kube.NewStaticClient(options.Config)
	if err != nil {
		return nil, err
	}
	coreClient, err := typedcorev1.NewForConfig(options.Config)
	if err != nil {
		return nil, err
	}
	return &Controller{
		options:       options,
		client:        client.NewNamespacedClient(releaseClient, options.Namespace),
		status:        newStatusWriter(coreClient.ConfigMaps(options.Namespace), options),
		configChanged: parallel.NewSignal(),
	}, nil
}

// NotifyConfigChanged polls at once, and decides every entry again.
func (c *Controller) NotifyConfigChanged() { c.configChanged.Notify() }

// Run follows the channel until ctx is done. An unreachable registry is not an error. Call it once for each lease term.
func (c *Controller) Run(ctx context.Context) {
	var polled *source.PolledChannel
	results := map[string]*result{}
	for failureCount := 0; ctx.Err() == nil; {
		latest, err := c.poll(ctx, polled)
		c.options.OnPoll(err)
		if err == nil {
			polled = latest
			c.status.recordPoll(polled, time.Now())
			err = c.syncEntries(ctx, polled.Channel, results)
		}
		if ctx.Err() != nil {
			return
		}
		if writeErr := c.status.write(ctx, results, err); writeErr != nil {
			slog.Warn("Failed to write the channel's status", "error", writeErr)
		}
		delay := c.options.Interval
		if err != nil {
			delay = parallel.Backoff{Initial: min(firstRetryDelay, delay), Max: delay}.Delay(failureCount)
			failureCount++
		} else {
			delay = computeDelay(results, delay, time.Now())
			failureCount = 0
		}
		select {
		case <-c.configChanged:
			clear(results)
		case <-time.After(delay + time.Duration(rand.Float64()*maxJitter*float64(delay))):
		case <-ctx.Done():
		}
	}
}

// CheckChannel returns why the channel cannot be read, or nil. It changes nothing.
func (c *Controller) CheckChannel(ctx context.Context) error {
	_, err := c.poll(ctx, nil)
	return err
}

func (c *Controller) poll(ctx context.Context, previous *source.PolledChannel) (*source.PolledChannel, error) {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	polled, err := c.options.Source.PollChannel(ctx, c.options.Repository, c.options.Name, previous)
	if err != nil {
		return nil, fmt.Errorf("read the channel %w", err)
	}
	return polled, nil
}

// computeDelay returns the time until the first retry among results, or interval if that is shorter.
func computeDelay(results map[string]*result, interval time.Duration, now time.Time) time.Duration {
	delay := interval
	for _, r := range results {
		if !r.retryAt.IsZero() {
			delay = min(delay, max(r.retryAt.Sub(now), firstRetryDelay))
		}
	}
	return delay
}
