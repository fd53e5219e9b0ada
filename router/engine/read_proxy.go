package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/view"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// proxyOf says who serves a route object. Beside an error, it returns what a way out can go by.
func proxyOf[B any](ctx context.Context, view *view.View[B], found foundObject) (driver.Proxy, error) {
	config, object := view.Config, view.Loaded(found.ref)
	if config.Recogniser == nil {
		return config.Proxy, nil
	}
	if found.shift && found.inConfig.Generate && view.Generates(found.ref) {
		body, err := config.Template(found.ref, object, *view.Want())
		if err != nil {
			return config.Proxy, err
		}
		object = &driver.Object[B]{Ref: found.ref, Body: body}
	}
	if object == nil {
		return config.Proxy, nil
	}
	own, err := config.Recognise(ctx, view, object)
	if err != nil && !errors.Is(err, router.ErrForbidden) {
		return config.Proxy, err
	}
	own.Features &= config.Proxy.Features
	return own, err
}

// checkedProxy is proxyOf, and refuses a Traffic that the proxy is not known to carry.
func checkedProxy[B any](ctx context.Context, view *view.View[B], g goal, found foundObject) (driver.Proxy, error) {
	proxy, unknown := proxyOf(ctx, view, found)
	if !found.shift || g.alone != nil || g.traffic.Aborts(router.Traffic{Stable: g.traffic.Stable}) {
		return proxy, nil
	}
	missing := trafficFeatures(*g.traffic) &^ proxy.Features
	switch {
	case unknown != nil && (missing != 0 || !errors.Is(unknown, router.ErrForbidden)):
		return proxy, unknown
	case missing != 0:
		return proxy, &router.Error{Kind: router.ErrUnsupported, Object: found.ref, Message: fmt.Sprintf("it is served by %s, which is not known to support %s", proxy.Name, missing)}
	}
	return proxy, nil
}

// settleOf returns how long a proxy is given to learn of a change.
func settleOf(settings router.Settings, g goal, proxy driver.Proxy) time.Duration {
	if g.force || settings.Settle < 0 {
		return 0
	}
	return cmp.Or(settings.Settle, proxy.Settle, router.DefaultSettle)
}

// recordedSettle returns what records are to say of the settling time.
func recordedSettle[B any](snap *snapshot[B]) int64 {
	if snap.goal.force || snap.timer.Settle == settleOf(router.Settings{}, goal{}, snap.config.Proxy) {
		return 0
	}
	return cmp.Or(snap.timer.Settle.Milliseconds(), -1)
}

// withOwnersSettle fills in the settling time that a record has, unless the settings have their own.
func withOwnersSettle(settings router.Settings, r *record.Record) router.Settings {
	settings.Settle = cmp.Or(settings.Settle, time.Duration(r.Settle)*time.Millisecond)
	return settings
}
