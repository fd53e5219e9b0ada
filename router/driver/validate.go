package driver

import (
	"fmt"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/match"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/router"
)

func (e *engine[B]) Validate(want router.Traffic) error {
	if err := want.Validate(); err != nil {
		return err
	}
	lacks := func(field string, needed router.Feature) error {
		message := fmt.Sprintf("this %s router does not support %s", e.config.Provider, needed&e.config.Limits.Lacks)
		if needed&e.config.Limits.Lacks&router.Subsets != 0 {
			message += "; give each a Service of its own"
		}
		return &router.Error{Kind: router.ErrUnsupported, Field: field, Message: message}
	}
	if needed := backendFeatures(want.Stable); needed&e.config.Limits.Lacks != 0 {
		return lacks("Stable", needed)
	}
	if want.Sticky != nil && e.config.Limits.Lacks&router.Stickiness != 0 {
		return lacks("Sticky", router.Stickiness)
	}
	for i, canary := range want.Canaries {
		needed := canaryFeatures(canary)
		if canary.Service == want.Stable.Service {
			needed |= router.Subsets
		}
		for _, earlier := range want.Canaries[:i] {
			if canary.Service == earlier.Service {
				needed |= router.Subsets
			}
		}
		if needed&e.config.Limits.Lacks != 0 {
			return lacks(fmt.Sprintf("Canaries[%d]", i), needed)
		}
		if _, taken := canary.ResponseHeaders.Add["set-cookie"]; taken && want.Sticky != nil && canary.Percent > 0 {
			return &router.Error{Kind: router.ErrUnsupported, Field: fmt.Sprintf("Canaries[%d].ResponseHeaders.Add", i),
				Message: "Sticky adds set-cookie too, and a route can add only one value for a header"}
		}
		if err := e.checkStep(i, "Percent", canary.Percent); err != nil {
			return err
		}
		if canary.MatchPercent != nil {
			if err := e.checkStep(i, "MatchPercent", *canary.MatchPercent); err != nil {
				return err
			}
		}
	}
	if err := checkCopySize(diff.Ref{}, want, 1, 1); err != nil {
		return err
	}
	// Conditions can fail to combine whatever the routes are.
	if _, err := match.Classes(want.Canaries, want.Sticky, record.Backends(&want), e.config.Limits.forPool().Paths); err != nil {
		return err
	}
	if e.config.Validate != nil {
		return e.config.Validate(want)
	}
	return nil
}

func (e *engine[B]) checkStep(canary int, field string, percent float64) error {
	step := pool.Points(e.config.Limits.PercentStep)
	if step > 0 && pool.Points(percent)%step != 0 {
		return &router.Error{
			Kind: router.ErrUnsupported, Field: fmt.Sprintf("Canaries[%d].%s", canary, field),
			Message: fmt.Sprintf("%v is not a multiple of %v, the smallest share on this %s router", percent, e.config.Limits.PercentStep, e.config.Provider),
		}
	}
	return nil
}

func trafficFeatures(want router.Traffic) router.Feature {
	needed := backendFeatures(want.Stable) | neededIf(want.Sticky != nil, router.Stickiness)
	for _, canary := range want.Canaries {
		needed |= canaryFeatures(canary)
	}
	return needed
}

func backendFeatures(b router.Backend) router.Feature {
	return neededIf(b.Pin || b.CloneOf != "", router.ServiceEditing)
}

func canaryFeatures(c router.Canary) router.Feature {
	needed := backendFeatures(c.Backend()) | matchFeatures(c.Match) | neededIf(c.Percent > 0, router.Weights) |
		neededIf(match.EditsHeaders(c), router.HeaderEditing)
	if c.Mirror != nil {
		needed |= router.Mirroring | matchFeatures(c.Mirror.Match)
	}
	return needed
}

func matchFeatures(matches []router.Match) (needed router.Feature) {
	for _, m := range matches {
		needed |= neededIf(len(m.Cookies) > 0, router.CookieMatch) | neededIf(m.Method != "", router.MethodMatch) |
			neededIf(len(m.SourceLabels) > 0, router.SourceLabelMatch) |
			neededIf(m.Path != nil, router.PathMatch) | neededIf(m.Path != nil && m.Path.Regex != "", router.PathRegex)
		for _, test := range m.Headers {
			needed |= router.HeaderMatch | neededIf(test.Exact == "", router.HeaderPattern)
		}
		for _, test := range m.Query {
			needed |= router.QueryMatch | neededIf(test.Exact == "", router.QueryPattern)
		}
	}
	return needed
}

func neededIf(condition bool, feature router.Feature) router.Feature {
	if condition {
		return feature
	}
	return 0
}
