package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/internal/match"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/router"
)

func (e *engine[B]) Validate(want router.Traffic) error {
	if err := want.Validate(); err != nil {
		return err
	}
	if err := cmp.Or(e.checkBackend("Stable", want.Stable, 0), e.require("Sticky", neededIf(want.Sticky != nil, router.Stickiness))); err != nil {
		return err
	}
	spelled := binding.Renamed(&want, e.config.Spell)
	for i, canary := range want.Canaries {
		service := spelled.Canaries[i].Service
		sharesService := service == spelled.Stable.Service || slices.ContainsFunc(spelled.Canaries[:i], func(c router.Canary) bool { return c.Service == service })
		if err := e.checkBackend("", canary.Backend(), canaryFeatures(canary)|neededIf(sharesService, router.Subsets)); err != nil {
			return under(fmt.Sprintf("Canaries[%d]", i), err)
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
	if err := checkDistinct(spelled); err != nil {
		return err
	}
	if err := checkCopySize(diff.Ref{}, want, 1, 1); err != nil {
		return err
	}
	// Conditions can fail to combine whatever the routes are.
	if _, err := match.Classes(want.Canaries, want.Sticky, record.Backends(&want), e.config.Limits.Paths); err != nil {
		return err
	}
	if e.config.Validate != nil {
		return e.config.Validate(want)
	}
	return nil
}

// require refuses the features that the provider does not have.
func (e *engine[B]) require(field string, needed router.Feature) error {
	missing := needed &^ e.config.Proxy.Features
	if missing == 0 {
		return nil
	}
	message := fmt.Sprintf("this %s router does not support %s", e.config.ProviderName, missing)
	if missing&router.Subsets != 0 {
		message += "; give each a Service of its own"
	}
	return &router.Error{Kind: router.ErrUnsupported, Field: field, Message: message}
}

// checkBackend requires a backend's own features, and some more.
func (e *engine[B]) checkBackend(field string, b router.Backend, more router.Feature) error {
	if (b.Pin || b.CloneOf != "") && !e.config.IsLocal(b) {
		return &router.Error{Kind: router.ErrUnsupported, Field: field, Message: fmt.Sprintf("only a Service in namespace %q can be pinned or cloned", e.config.Namespace)}
	}
	return e.require(field, more|backendFeatures(b)|
		neededIf(!e.config.IsLocal(router.Backend{Kind: b.Kind}), router.OtherKinds)|
		neededIf(!e.config.IsLocal(router.Backend{Namespace: b.Namespace}), router.OtherNamespaces))
}

// under gives an error its field, which is not worth formatting for a Traffic that is valid.
func under(field string, err error) error {
	if failure := (*router.Error)(nil); errors.As(err, &failure) {
		failure.Field = field
	}
	return err
}

// checkDistinct refuses two backends that differ only in that one spells out a default.
func checkDistinct(spelled *router.Traffic) error {
	if !binding.HasQualified(spelled) {
		return nil
	}
	bare := router.Traffic{Stable: spelled.Stable, Canaries: slices.Clone(spelled.Canaries)}
	bare.Stable.Kind, bare.Stable.Namespace = "", ""
	for i := range bare.Canaries {
		bare.Canaries[i].Kind, bare.Canaries[i].Namespace = "", ""
	}
	return bare.Validate()
}

func (e *engine[B]) checkStep(canary int, field string, percent float64) error {
	step := pool.Points(e.config.Proxy.Weights.PercentStep)
	if step > 0 && pool.Points(percent)%step != 0 {
		return &router.Error{
			Kind: router.ErrUnsupported, Field: fmt.Sprintf("Canaries[%d].%s", canary, field),
			Message: fmt.Sprintf("%v is not a multiple of %v, the smallest share on this %s router", percent, e.config.Proxy.Weights.PercentStep, e.config.ProviderName),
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
		neededIf(match.EditsHeaders(c), router.HeaderEditing) | neededIf(c.Host() != "", router.HostRewrite)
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
