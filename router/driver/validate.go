package driver

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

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
	if err := cmp.Or(e.config.checkBackend("Stable", want.Stable, 0), e.config.require("Sticky", stickyFeatures(want.Sticky))); err != nil {
		return err
	}
	spelled := renamed(&want, e.config.spell)
	for i, canary := range want.Canaries {
		service := spelled.Canaries[i].Service
		sharesService := service == spelled.Stable.Service || slices.ContainsFunc(spelled.Canaries[:i], func(c router.Canary) bool { return c.Service == service })
		if err := e.config.checkBackend("", canary.Backend(), canaryFeatures(canary)|neededIf(sharesService, router.Subsets)); err != nil {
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
	if _, err := match.Classes(want.Canaries, want.Sticky, record.Backends(&want), e.config.Limits.forPool().Paths); err != nil {
		return err
	}
	if e.config.Validate != nil {
		return e.config.Validate(want)
	}
	return nil
}

// firstFeatures are those that Limits.Lacks is about.
const firstFeatures = router.Weights<<1 - 1

// lacked returns all the features that a provider does not have.
func (l Limits) lacked() router.Feature { return l.Lacks&firstFeatures | ^firstFeatures&^l.Offers }

// require refuses the features that the provider does not have.
func (c *Config[B]) require(field string, needed router.Feature) error {
	missing := needed & c.Limits.lacked()
	if missing == 0 {
		return nil
	}
	message := fmt.Sprintf("this %s router does not support %s", c.Provider, missing)
	if missing&router.Subsets != 0 {
		message += "; give each a Service of its own"
	}
	return &router.Error{Kind: router.ErrUnsupported, Field: field, Message: message}
}

// checkBackend requires a backend's own features, and some more.
func (c *Config[B]) checkBackend(field string, b router.Backend, more router.Feature) error {
	if (b.Pin || b.CloneOf != "") && !c.isLocal(b) {
		return &router.Error{Kind: router.ErrUnsupported, Field: field, Message: fmt.Sprintf("only a Service in namespace %q can be pinned or cloned", c.Namespace)}
	}
	return c.require(field, more|backendFeatures(b)|
		neededIf(!c.isLocal(router.Backend{Kind: b.Kind}), router.OtherKinds)|
		neededIf(!c.isLocal(router.Backend{Namespace: b.Namespace}), router.OtherNamespaces)|
		neededIf(b.CloneOf != "" && len(c.Settings.CloneAnnotations) > 0, router.CloneAnnotations))
}

// under gives an error its field, which is not worth formatting for a Traffic that is valid.
func under(field string, err error) error {
	if failure, ok := errors.AsType[*router.Error](err); ok {
		failure.Field = field
	}
	return err
}

// checkDistinct refuses two backends that differ only in that one spells out a default.
func checkDistinct(spelled *router.Traffic) error {
	if !hasQualified(spelled) {
		return nil
	}
	bare := router.Traffic{Stable: spelled.Stable, Canaries: slices.Clone(spelled.Canaries)}
	bare.Stable.Kind, bare.Stable.Namespace = "", ""
	for i := range bare.Canaries {
		bare.Canaries[i].Kind, bare.Canaries[i].Namespace = "", ""
	}
	return bare.Validate()
}

func stickyFeatures(sticky *router.Sticky) router.Feature {
	return neededIf(sticky != nil, router.Stickiness) | neededIf(record.HasCookieAttributes(sticky), router.CookieAttributes)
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
	needed := backendFeatures(want.Stable) | stickyFeatures(want.Sticky)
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
