package channel

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/controllers/agent/intent"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/kube"
	"lading.dev/lading/pkg/parallel"
)

const (
	// concurrency bounds the number of names that are verified or written at the same time.
	concurrency = 8
	// maxRemovalDelayRetries bounds how long a removal waits for the other entries, to about a minute.
	maxRemovalDelayRetries = 4
)

// result is the outcome of one name's entries. It holds until they or the Release change, or until retryAt.
type result struct {
	name    string
	entries []format.ChannelEntry
	// release is the stored Release, or nil.
	release *v1alpha1.Release
	selection
	// retryCount is the number of consecutive results with a refusal before this one. retryAt is zero if there is none.
	retryCount int
	retryAt    time.Time
}

// syncEntries updates results, and the Release of each name whose result no longer holds.
func (c *Controller) syncEntries(ctx context.Context, channel *format.Channel, results map[string]*result) error {
	due, err := c.listDueNames(ctx, channel, results)
	if err != nil {
		return err
	}
	parallel.ForAll(concurrency, due, func(r *result) error {
		r.selection = selectIntent(c.verifyEntries(ctx, r.entries))
		return nil
	})
	// An install may take over the objects of a removal that arrives with it, so its Release is written first.
	isRemoval := func(r *result) bool { return r.intent != nil && r.intent.Remove }
	c.applyIntents(ctx, slices.DeleteFunc(slices.Clone(due), isRemoval))
	removals := slices.DeleteFunc(slices.Clone(due), func(r *result) bool { return !isRemoval(r) })
	if slices.ContainsFunc(due, func(r *result) bool { return r.isWaiting() && !isRemoval(r) }) {
		removals = delayRemovals(removals)
	}
	c.applyIntents(ctx, removals)
	backoff := parallel.Backoff{Initial: min(firstRetryDelay, c.options.Interval), Max: maxRetryIntervals * c.options.Interval}
	now := time.Now()
	for _, r := range due {
		results[r.name] = r
		if r.refusal == nil {
			continue
		}
		r.retryAt = now.Add(backoff.Delay(r.retryCount))
		if r.retryCount == 0 && ctx.Err() == nil {
			slog.Warn("Refused an entry of the channel", "release", r.name, "intent", r.refusedIntent, "reason", r.refusal.Reason, "error", r.refusal.Message)
		}
	}
	return nil
}

// listDueNames returns a new result for each name of channel that must be decided, and deletes those of other names.
func (c *Controller) listDueNames(ctx context.Context, channel *format.Channel, results map[string]*result) ([]*result, error) {
	var list v1alpha1.ReleaseList
	if err := c.client.List(ctx, &list); err != nil {
		return nil, fmt.Errorf("list the Releases: %w", err)
	}
	releases := map[string]*v1alpha1.Release{}
	for i := range list.Items {
		releases[list.Items[i].Name] = &list.Items[i]
	}
	entries := map[string][]format.ChannelEntry{}
	for _, entry := range channel.Entries {
		entries[entry.Name] = append(entries[entry.Name], entry)
	}
	maps.DeleteFunc(results, func(name string, r *result) bool { return !slices.Equal(r.entries, entries[name]) })
	var due []*result
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		next := &result{name: name, entries: entries[name], release: releases[name]}
		previous := results[name]
		switch {
		case previous == nil || !isSameRelease(previous.release, next.release):
		case previous.retryAt.IsZero() || time.Now().Before(previous.retryAt):
			// The earlier list's memory is released.
			previous.release = next.release
			continue
		default:
			next.retryCount = previous.retryCount + 1
		}
		due = append(due, next)
	}
	return due, nil
}

// delayRemovals refuses the removals that have not waited long enough, and returns the others.
func delayRemovals(removals []*result) []*result {
	return slices.DeleteFunc(removals, func(r *result) bool {
		if r.release == nil || r.release.Spec.Remove || r.retryCount >= maxRemovalDelayRetries {
			return false
		}
		r.refuse(r.intentDigest, &intent.Refusal{
			Reason: v1alpha1.ReasonDependencyNotReady, IsWaiting: true,
			Message: "the removal is delayed briefly, because an entry that may take over its objects is not available yet",
		})
		return true
	})
}

func (c *Controller) verifyEntries(ctx context.Context, entries []format.ChannelEntry) []verifiedEntry {
	verified := make([]verifiedEntry, len(entries))
	for i, entry := range entries {
		verified[i].listed = entry
		verified[i].intent, verified[i].refusal = c.options.Intents.Verify(ctx, c.newRequest(entry.Name, entry.Intent.String()))
	}
	return verified
}

func (c *Controller) newRequest(name, intentDigest string) intent.Request {
	return intent.Request{Name: name, Environment: c.options.Name, Repository: c.options.Repository, Intent: intentDigest}
}

// applyIntents writes the Release of each of results that has an intent, or sets its refusal.
func (c *Controller) applyIntents(ctx context.Context, results []*result) {
	parallel.ForAll(concurrency, results, func(r *result) error {
		if r.intent == nil {
			return nil
		}
		err := c.applyIntent(ctx, r)
		refusal, isRefusal := errors.AsType[*intent.Refusal](err)
		switch {
		case err == nil, isRefusal && refusal.Reason == v1alpha1.ReasonNotTargeted:
		case isRefusal:
			r.refuse(r.intentDigest, refusal)
		default:
			r.refuse(r.intentDigest, &intent.Refusal{Reason: v1alpha1.ReasonReleaseRejected, Message: err.Error(), IsWaiting: true})
		}
		return nil
	})
}

func (c *Controller) applyIntent(ctx context.Context, r *result) error {
	request := c.newRequest(r.name, r.intentDigest)
	request.Current = r.release
	return c.options.Intents.Apply(ctx, request, func(revision *intent.Revision) error {
		desired, err := buildRelease(r.name, c.options.Repository, revision, r.release)
		if desired == nil {
			return err
		}
		if r.release == nil {
			err = c.client.Create(ctx, desired)
		} else {
			kube.ClearManagedFields(desired)
			// The patch has no precondition, since it would conflict with each status write. The next poll corrects a race.
			err = c.client.Patch(ctx, desired, client.MergeFrom(r.release))
		}
		if err != nil {
			return fmt.Errorf("write Release %s: %w", r.name, err)
		}
		r.release = desired
		slog.Info("Updated a Release from the channel", "release", r.name, "digest", desired.Spec.Digest, "sequence", revision.Sequence, "remove", revision.Remove)
		return nil
	})
}
