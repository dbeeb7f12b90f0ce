package inventory

import (
	"context"
	"encoding/json"
	"slices"

	"lading.dev/lading/artifacts/format"
	"lading.dev/lading/pkg/api/v1alpha1"
	"lading.dev/lading/pkg/render"
)

// contents are the images and charts that a bundle renders.
type contents struct {
	components []Component
	// isUncertain is true if they depend on input that only the cluster has.
	isUncertain bool
}

// contentReader renders one bundle once for each distinct set of options and values.
type contentReader struct {
	bundle  *format.Bundle
	byInput map[string]contents
	// constant is set once the bundle is known to render the same for all facts.
	constant *contents
	// possible holds the components of every customization, once they are needed.
	possible *contents
}

func newContentReader(bundle *format.Bundle) *contentReader {
	return &contentReader{bundle: bundle, byInput: map[string]contents{}}
}

// read returns what the bundle runs in d. If the cluster's facts have changed since, that is whatever it can render.
func (r *contentReader) read(ctx context.Context, d deployment) (contents, error) {
	current, err := r.renderForFacts(ctx, d.facts)
	if d.areFactsCurrent && err == nil {
		return current, nil
	}
	if r.possible == nil {
		renders, err := render.RunTestRenders(ctx, r.bundle, true, render.Options{})
		if err != nil {
			return contents{}, err
		}
		r.possible = &contents{}
		for _, result := range renders {
			if result.Err == nil {
				r.possible.components = append(r.possible.components, listComponents(result.Plan, result.Output)...)
			}
		}
	}
	if len(r.possible.components) == 0 && err != nil {
		return contents{}, err
	}
	return contents{components: slices.Concat(current.components, r.possible.components), isUncertain: true}, nil
}

func (r *contentReader) renderForFacts(ctx context.Context, facts *v1alpha1.Facts) (contents, error) {
	if r.constant != nil {
		return *r.constant, nil
	}
	plan, err := render.Resolve(ctx, r.bundle, *facts, render.Options{Mask: true})
	if err != nil || plan.DoNotDeploy {
		return contents{}, err
	}
	// Plan.Fingerprint would hash the bundle's files once for each cluster.
	input, err := json.Marshal([]any{plan.Options, plan.Values})
	if err != nil {
		return contents{}, err
	}
	if cached, found := r.byInput[string(input)]; found {
		return cached, nil
	}
	output, err := plan.Render(ctx)
	if err != nil {
		return contents{}, err
	}
	result := contents{components: listComponents(plan, output), isUncertain: len(plan.Options.Helm.ValuesFrom) > 0}
	r.byInput[string(input)] = result
	if !plan.DependsOnFacts() {
		r.constant = &result
	}
	return result, nil
}

func listComponents(plan *render.Plan, output *render.Output) []Component {
	var components []Component
	for _, image := range plan.ListImages(output) {
		components = append(components, Component{Image: image})
	}
	for _, chart := range output.Charts {
		components = append(components, Component{Chart: chart.Name, Version: chart.Version})
	}
	return components
}
