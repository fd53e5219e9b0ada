package model

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"pgregory.net/rapid"

	"github.com/trafficshift/trafficshift/router"
)

// watchdog checks every write of the library's.
type watchdog struct {
	// lost is the share of each request that reached no pods before the write. It is nil if the user
	// or the world has changed anything since it was worked out.
	lost map[probe]float64
	// broken holds what the writes of the present call did wrong.
	broken                   []string
	writes, writesBeforeCall int
	interfere                func(write bool) fault
	// isSlow is set while a write may be followed by another, which says when it landed.
	isSlow bool
	// otherPercent is what the second owner last asked for, or 0.
	otherPercent float64
}

// probe is a request to one object, or its mirrored copies.
type probe struct {
	object string
	request
	mirrored bool
}

func (m *machine) userActed() { m.lost = nil }

func (m *machine) routesOf(object string) []route {
	if object == "other" {
		return otherRoutes(m.origin)
	}
	return m.routes[object]
}

// lostShare is the percentage of flows that reaches no living pod.
func (m *machine) lostShare(flows []flow) (lost float64) {
	allDead := func(pods []pod) bool { return !slices.ContainsFunc(pods, func(p pod) bool { return !m.dead[p] }) }
	for _, f := range flows {
		if allDead(f.pods) && allDead(f.fallback) || slices.ContainsFunc(f.needs, allDead) {
			lost += f.percent
		}
	}
	return lost
}

func (m *machine) lostShares(objects ...string) map[probe]float64 {
	lost := map[probe]float64{}
	for _, object := range objects {
		for _, r := range m.routesOf(object) {
			if m.leftToTwin[r.path] {
				continue
			}
			for _, request := range requestsTo(r) {
				if flows, mirrors := m.mesh.follow(object, request); len(flows) > 0 {
					lost[probe{object, request, false}], lost[probe{object, request, true}] = m.lostShare(flows), m.lostShare(mirrors)
				}
			}
		}
	}
	return lost
}

func (m *machine) mostLost(object string) (most float64) {
	for p, lost := range m.lostShares(object) {
		if !p.mirrored {
			most = max(most, lost)
		}
	}
	return most
}

func (m *machine) onRequest(write bool) fault {
	if write && m.lost == nil {
		m.lost = m.lostShares("web", "extra", "other")
	}
	if m.interfere == nil {
		return noFault
	}
	return m.interfere(write)
}

func (m *machine) afterWrite() {
	m.writes++
	m.total.writes++
	lost := m.lostShares("web", "extra", "other")
	for p, now := range lost {
		// A mirrored copy that fails costs nobody a response.
		if before, routed := m.lost[p]; routed && !p.mirrored && now > before+1e-6 {
			m.broken = append(m.broken, fmt.Sprintf("after write %d, %v%% of %+v reaches no pods, up from %v%%", m.writes, now, p, before))
		}
	}
	m.lost = lost
}

// mostWrites is more than one call and an old leader's within it have any reason to make, apart from
// one write of each companion. Traefik takes two of those for every copy that mirrors.
const mostWrites = 30

func companionsWritten(result router.Result) int {
	written := map[string]bool{}
	for _, step := range result.Changes {
		if strings.Contains(step.Object.Name, "-trafficshift-") {
			written[step.Object.String()] = true
		}
	}
	return len(written)
}

// checkCall checks what holds of every call.
func (m *machine) checkCall(t *rapid.T, result router.Result, err error) {
	if len(m.broken) > 0 || isGateRefusal(err) {
		t.Logf("  wanting %s on %v", describe(m.want), m.configured)
	}
	most := mostWrites + companionsWritten(result)
	if m.isSlow {
		most *= 2
	}
	switch {
	case len(m.broken) > 0:
		t.Fatalf("requests moved from pods that serve to none: %s\n%s\n%s", slices.Min(m.broken), result.Changes, m.mesh.dump())
	case isGateRefusal(err) && *gateOnly:
		m.total.stoppedByGate++
	case isGateRefusal(err):
		t.Fatalf("the gate had to step in: %v\n%s\n%s", err, result.Changes, m.mesh.dump())
	case m.can.kubernetes && m.writes-m.writesBeforeCall > most:
		t.Fatalf("one call keeps writing: %v\n%s", err, result.Changes)
	case errors.Is(err, router.ErrForbidden):
		t.Fatalf("every right is granted, and yet: %v", err)
	case err != nil && !errors.As(err, new(*router.Error)):
		t.Fatalf("an untyped error: %v", err)
	case err == nil && !result.Done && result.RequeueAfter <= 0:
		t.Fatalf("neither Done nor to be requeued: %+v", result)
	case err != nil:
		m.total.refused++
	}
}

// podsOf returns the pods that a backend stands for in a route of the user's.
func (m *machine) podsOf(b router.Backend, r route) []pod {
	users := userSubsets()[r.to.subset]
	switch {
	case b.Service != "web" && b.CloneOf == "":
		return selected(map[string]string{"version": b.Service})
	case b.CloneOf != "":
		return selected(b.Revision)
	case len(b.Revision) == 0:
		return selected(map[string]string{"app": "web"}, users)
	case b.Pin && len(selected(b.Revision, users)) == 0:
		return selected(b.Revision)
	case users["tier"] != "":
		return selected(b.Revision, map[string]string{"tier": users["tier"]})
	}
	return selected(b.Revision)
}

// expected returns where a request should go, from the Traffic and the user's route alone.
func (m *machine) expected(r route, sent request) (flows []flow) {
	pool := 1.0
	if r.withLegacy {
		pool, flows = 0.8, []flow{{pods: []pod{legacyPod}, percent: 20}}
	}
	shares := make([]float64, len(m.want.Canaries))
	for i, canary := range m.want.Canaries {
		shares[i] = canary.Percent
	}
	for i, canary := range m.want.Canaries {
		if len(canary.Match) > 0 && m.meets(sent, canary.Match[0]) {
			clear(shares)
			shares[i] = 100
			if canary.MatchPercent != nil {
				shares[i] = *canary.MatchPercent
			}
			break
		}
	}
	rest := 100.0
	for i, canary := range m.want.Canaries {
		flows = append(flows, flow{pods: m.podsOf(canary.Backend(), r), percent: pool * shares[i], setsCookie: addsCookie(canary)})
		rest -= shares[i]
	}
	return append(flows, flow{pods: m.podsOf(m.want.Stable, r), percent: pool * rest})
}

func addsCookie(canary router.Canary) bool { return !canary.ResponseHeaders.IsZero() }

func (m *machine) meets(sent request, match router.Match) bool {
	switch {
	case match.Path == nil:
		return match.Headers["x-group"].Exact == sent.group
	case m.can.prefixBySegment:
		return strings.HasPrefix(sent.path+"/", match.Path.Prefix+"/")
	}
	return strings.HasPrefix(sent.path, match.Path.Prefix)
}

// checkDone checks that the shares are right, and that nothing is left to write.
func (m *machine) checkDone(t *rapid.T) {
	m.total.done++
	if *gateOnly {
		return
	}
	if m.want.Stable.Service == m.origin.service {
		m.forgotten = false
	}
	for _, object := range m.configured {
		if !m.mesh.exists(object) {
			t.Fatalf("Done, and %s does not exist", object)
		}
		isAtRest := m.want.Aborts(router.Traffic{Stable: m.want.Stable})
		mayFailAsWritten := m.can.ingress && slices.ContainsFunc(m.routes[object], func(r route) bool { return r.listsV2 })
		if lost := m.mostLost(object); lost > 0 && !isAtRest && !mayFailAsWritten && !m.forgotten {
			t.Fatalf("Done, and %v%% of %s reaches no pods\n%s", lost, object, m.mesh.dump())
		}
		if !m.forgotten && m.mesh.hasService(m.want.Stable.Service) {
			m.checkShares(t, object)
		}
	}
	plan, err := m.mesh.router(0, m.config()).Plan(context.Background(), m.want)
	if m.interfere == nil && (err != nil || len(plan) > 0) {
		t.Fatalf("Done, and Plan gives %v:\n%s\n%s", err, plan, m.mesh.dump())
	}
}

func (m *machine) checkShares(t *rapid.T, object string) {
	for _, r := range m.routes[object] {
		for _, sent := range requestsTo(r) {
			flows, _ := m.mesh.follow(object, sent)
			// A destination whose Service the user has deleted selects nothing, as the result has said.
			serviceGone := !m.allIsWell() && slices.ContainsFunc(flows, func(f flow) bool { return len(f.pods) == 0 })
			if got, want := spell(flows), spell(m.expected(r, sent)); got != want && !serviceGone {
				t.Fatalf("Done, and %s sends %+v to\n%s\nwant\n%s\n%s", object, sent, got, want, m.mesh.dump())
			}
		}
	}
}

// mostCalls bounds the calls that any change takes, when each comes as soon as it was asked for.
const mostCalls = 8

// settle calls Apply until only the world could change the result. That must take few calls, and
// one more must write nothing.
func (m *machine) settle(t *rapid.T) (router.Result, error) {
	quiet := 0
	for range 2 * mostCalls {
		writes := m.writes
		result, err := m.apply(t)
		if m.writes > writes {
			quiet = 0
		}
		quiet++
		// A timed wait may hide behind a more urgent reason, so it takes a second look to be sure.
		if result.Done || quiet > 2 || *gateOnly && err != nil {
			m.checkReason(t, result, err)
			return result, err
		}
		m.now = m.now.Add(router.DefaultSettle)
	}
	result, _ := m.apply(t)
	t.Fatalf("it keeps writing:\n%s\n%s", result.Changes, m.mesh.dump())
	return router.Result{}, nil
}

// checkReason checks that what a quiet router says is true.
func (m *machine) checkReason(t *rapid.T, result router.Result, err error) {
	var isTrue bool
	switch {
	case *gateOnly:
		isTrue = true
	case errors.Is(err, router.ErrNoRoute):
		isTrue = m.forgotten || !m.allIsWell()
	case errors.Is(err, router.ErrUnsupported):
		isTrue = strings.Contains(err.Error(), "the limit is") || !m.allIsWell() || m.needsTwoCookieTests(err) ||
			strings.Contains(err.Error(), "to one side of a split, and a route leads to legacy") ||
			m.hasEditedEntries && strings.Contains(err.Error(), "share one definition") ||
			m.want.Sticky != nil && slices.ContainsFunc(m.want.Canaries, addsCookie)
	case errors.Is(err, router.ErrRejected):
		isTrue = m.overQuota && strings.Contains(err.Error(), "exceeded quota")
	case errors.Is(err, router.ErrInvalid):
		// The pin would empty a subset in a route that this owner does not shift.
		isTrue = m.want.Stable.Pin && strings.Contains(err.Error(), "would have no pods")
	case err != nil:
	case result.Reason == router.ReasonDone:
		isTrue = true
	case result.Reason == router.ReasonSettling, result.Reason == router.ReasonDraining:
	default:
		isTrue = !m.allIsWell() || m.pinEmptiesARouteToHandBack()
	}
	if !isTrue {
		t.Fatalf("this is not so: %s %s %v\n%s", result.Reason, result.Message, err, m.mesh.dump())
	}
}

// needsTwoCookieTests reports whether an error is Gateway API's true refusal of Sticky beside a
// mirror's Match. To rank those rules, one would have to test the cookie header twice.
func (m *machine) needsTwoCookieTests(err error) bool {
	mirrorsAMatch := slices.ContainsFunc(m.want.Canaries, func(c router.Canary) bool { return c.Mirror != nil && len(c.Mirror.Match) > 0 })
	return m.want.Sticky != nil && mirrorsAMatch && strings.Contains(err.Error(), "no one condition")
}

// pinEmptiesARouteToHandBack reports whether an object that has left the config leads, as the user
// wrote it, to pods that the pin leaves out.
func (m *machine) pinEmptiesARouteToHandBack() bool {
	return len(m.configured) < len(objects()) && m.want.Stable.Pin && len(selected(m.want.Stable.Revision, userSubsets()[m.origin.subset])) == 0
}

// finish lets things get quiet, first as they are and then with all well, and finalizes.
func (m *machine) finish(t *rapid.T) {
	_, _ = m.settle(t)
	m.makeAllWell()
	_, _ = m.settle(t)
	m.checkOwnersAgree(t)

	// Finalize may have to wait for the other owner's pin or routes, so the two take turns.
	owners := []router.Router{m.mesh.router(0, m.config()), m.mesh.router(1, m.otherConfig())}
	for calls := 0; len(owners) > 0; calls++ {
		owners = slices.DeleteFunc(owners, func(r router.Router) bool {
			result, err := m.call(t, func(ctx context.Context) (router.Result, error) { return r.Finalize(ctx) })
			t.Logf("  Finalize: %s %v", result.Message, err)
			if err != nil || calls > mostCalls {
				t.Fatalf("Finalize does not end: %s %v\n%s", result.Message, err, m.mesh.dump())
			}
			return result.Done
		})
		m.now = m.now.Add(router.DefaultSettle)
	}
	left := m.mesh.dump()
	for _, object := range objects() {
		if m.isGenerated(object) {
			m.mesh.deleteObject(object)
		} else {
			m.mesh.put(object, m.routes[object], false)
		}
	}
	m.mesh.put("other", otherRoutes(m.origin), false)
	for _, name := range []string{"web", "clone-1", "clone-2"} {
		m.mesh.setService(name, name == "web")
	}
	if users := m.mesh.dump(); left != users || strings.Contains(left, "trafficshift") {
		t.Fatalf("Finalize left\n%s\nand the user wrote\n%s", left, users)
	}
}

// checkOwnersAgree lets both owners get quiet in turn. Neither may then undo the other's work.
func (m *machine) checkOwnersAgree(t *rapid.T) {
	if m.otherPercent == 0 {
		return
	}
	for range mostCalls {
		writes := m.writes
		_, _ = m.call(t, func(ctx context.Context) (router.Result, error) {
			return m.mesh.router(1, m.otherConfig()).Apply(ctx, m.otherTraffic(m.otherPercent))
		})
		_, _ = m.apply(t)
		if m.writes == writes {
			return
		}
		m.now = m.now.Add(router.DefaultSettle)
	}
	t.Fatalf("the two owners keep writing\n%s", m.mesh.dump())
}

func describe(want router.Traffic) string {
	text, _ := json.Marshal(want) // A Traffic always encodes.
	return strings.NewReplacer(`"`, "", "service:", "", "revision:{version:", "{", "headers:{x-group:{exact:", "{{").Replace(string(text))
}

func isGateRefusal(err error) bool { return err != nil && strings.Contains(err.Error(), "final check") }
