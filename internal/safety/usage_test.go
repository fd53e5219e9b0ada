package safety_test

import (
	"errors"
	"testing"

	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/safety"
	"github.com/trafficshift/trafficshift/internal/testsupport/notation"
	"github.com/trafficshift/trafficshift/router"
)

// usage has traffic going to the targets of a route, and a backend that lost its own just now.
func usage(route, draining string) safety.Usage {
	object := safety.ObjectUsage{Targets: notation.Routes(route)[0].Targets}
	if draining != "" {
		object.Draining = []record.Drain{{Backend: notation.Backend(draining), Since: now}}
	}
	wanted := notation.Wanted("web/v2 next/v3=10")
	wanted.Backends[0].Pin, wanted.Backends[1].CloneOf = true, "web"
	return safety.Usage{Wanted: wanted, Objects: []safety.ObjectUsage{object}, Timer: timer()}
}

func pin(backend string, displaced string) record.Part {
	part := record.Part{Backend: notation.Backend(backend), Displaced: notation.Backend(displaced).Revision}
	part.Backend.Pin = true
	return part
}

func clone() record.Part {
	part := record.Part{Backend: notation.Backend("next/v3")}
	part.Backend.CloneOf = "web"
	return part
}

func routedByStranger(target string) cluster {
	return cluster{references: []safety.Reference{{Target: notation.Target(target), HasTraffic: true}}}
}

func TestWhenAServiceMaySelectOtherPods(t *testing.T) {
	empty := func(names ...string) cluster {
		c := cluster{health: healths{}}
		for _, name := range names {
			c.health[name] = router.Empty
		}
		return c
	}
	for name, tc := range map[string]struct {
		part    record.Part
		usage   safety.Usage
		cluster cluster
		want    router.Reason
	}{
		"a pin to ready pods":                    {pin("web/v2", ""), usage("web", ""), cluster{}, router.ReasonDone},
		"not to pods that are not there":         {pin("web/v2", ""), usage("web", ""), empty("web/v2"), router.ReasonNotReady},
		"not while it would empty a used subset": {pin("web/v2", ""), usage("web/v1", ""), cluster{}, router.ReasonDraining},
		"or one that is draining":                {pin("web/v2", ""), usage("web", "web/v1"), cluster{}, router.ReasonDraining},
		"a canary first loses its traffic":       {clone(), usage("web next", ""), cluster{}, router.ReasonDraining},
		"and drains":                             {clone(), usage("web", "next"), cluster{}, router.ReasonDraining},
		"unless stable cannot take it":           {clone(), usage("web next", ""), empty("web/v2"), router.ReasonDone},
		"a clone that serves is not emptied":     {clone(), usage("web", ""), empty("next/v3"), router.ReasonNotReady},
		"one that does not may be":               {clone(), usage("web", ""), empty("next/v3", "next"), router.ReasonDone},
		"unpinning that only widens":             {pin("web", ""), usage("web", ""), empty("web"), router.ReasonDone},
		"unpinning to pods that are gone":        {pin("web", "web/v1"), usage("web", ""), empty("web/v1"), router.ReasonNotReady},
	} {
		blocked, err := tc.usage.Retarget(t.Context(), tc.cluster, tc.part)
		got := router.ReasonDone
		if blocked != nil {
			got = blocked.Reason
		}
		if err != nil || got != tc.want {
			t.Errorf("%s: got %s, %v; want %s", name, got, err, tc.want)
		}
	}
	if _, err := usage("web", "").Retarget(t.Context(), routedByStranger("web/v1"), pin("web/v2", "")); !errors.Is(err, router.ErrInvalid) {
		t.Errorf("a pin that would empty someone else's route: got %v", err)
	}
}

func TestWhenAPartMayBeRemoved(t *testing.T) {
	unaccepted := usage("web", "")
	unaccepted.Unaccepted = true
	justUnpinned := pin("web", "")
	justUnpinned.Since = now
	peer := func(managed bool) cluster {
		return cluster{peers: []router.Observation{{Routes: []router.Route{{Managed: managed, Shares: []router.Share{{Backend: notation.Backend("next")}}}}}}}
	}
	for name, tc := range map[string]struct {
		part    record.Part
		usage   safety.Usage
		cluster cluster
		theirs  []record.Part
		want    safety.Removal
	}{
		"nothing uses it":                     {clone(), usage("web", ""), cluster{}, nil, safety.RemoveNow},
		"it has traffic":                      {clone(), usage("next", ""), cluster{}, nil, safety.RemoveLater},
		"it is draining":                      {clone(), usage("web", "next"), cluster{}, nil, safety.RemoveLater},
		"a gateway is behind":                 {clone(), unaccepted, cluster{}, nil, safety.RemoveLater},
		"another router has it too":           {clone(), usage("web", ""), cluster{}, []record.Part{clone()}, safety.DropFromRecord},
		"someone else's route names it":       {clone(), usage("web", ""), routedByStranger("next"), nil, safety.UsedByOtherRoute},
		"a peer is still shifting off it":     {clone(), usage("web", ""), peer(true), nil, safety.RemoveLater},
		"a peer's user routes to it":          {clone(), usage("web", ""), peer(false), nil, safety.UsedByOtherRoute},
		"a peer cannot be asked":              {clone(), usage("web", ""), cluster{peersErr: errors.New("down")}, nil, safety.RemoveLater},
		"a pin":                               {pin("web/v2", ""), usage("other", ""), cluster{}, nil, safety.RemoveNow},
		"a pin whose former pods are gone":    {pin("web/v2", "web/v1"), usage("other", ""), cluster{health: healths{"web/v1": router.Empty}}, nil, safety.RemoveLater},
		"a selector that was restored lately": {justUnpinned, usage("web", ""), cluster{}, nil, safety.RemoveLater},
		"and long ago":                        {pin("web", ""), usage("web", ""), cluster{}, nil, safety.DropFromRecord},
	} {
		claims := record.Claims{Mine: new(record.Record), Others: []*record.Record{{Parts: tc.theirs}}}
		if got, _, err := tc.usage.Remove(t.Context(), tc.cluster, claims, tc.part); err != nil || got != tc.want {
			t.Errorf("%s: got %v, %v; want %v", name, got, err, tc.want)
		}
	}
}
