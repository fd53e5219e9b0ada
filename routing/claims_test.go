package routing_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	networkingv1beta1 "istio.io/client-go/pkg/apis/networking/v1beta1"

	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/kubetest"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/routing"
)

func claims(w *scenario.World) []router.Claim {
	w.Helper()
	w.Writes()
	all, err := routing.Claims(w.Context(), w.Cluster, routing.Scope{}, router.ClaimQuery{Settings: w.Settings()})
	w.Must(err)
	w.Check(len(w.Writes()) == 0, "Claims wrote")
	return all
}

func onlyClaim(w *scenario.World) router.Claim {
	w.Helper()
	all := claims(w)
	if len(all) != 1 {
		w.Fatalf("got %d claims: %+v", len(all), all)
	}
	return all[0]
}

func eachRollout(t *testing.T, test func(*scenario.World, scenario.Rollout)) {
	for _, rollout := range append(scenario.Rollouts(), scenario.IngressRollouts()...) {
		t.Run(rollout.Name, func(t *testing.T) {
			w := scenario.NewWorld(t, scenario.InMemory(), "shop")
			w.Create(rollout.Manifests)
			test(w, rollout)
		})
	}
}

// agree checks that a claim says what a call has just said.
func agree(w *scenario.World, result router.Result, err error) (router.Result, error) {
	w.Helper()
	if err == nil && len(claims(w)) > 0 {
		claim := onlyClaim(w)
		same := claim.Result.Reason == result.Reason && claim.Result.Message == result.Message && claim.Result.Done == result.Done
		w.Check(claim.Err == nil && len(claim.Due) == 0 && (same || len(claim.Observation.Routes) == 0),
			"the call said %s (%s), and the claim %s (%s), %v, with due:\n%s", result.Reason, result.Message, claim.Result.Reason, claim.Result.Message, claim.Err, claim.Due)
	}
	return result, err
}

func TestAClaimSaysWhatItsOwnerWasTold(t *testing.T) {
	eachRollout(t, func(w *scenario.World, rollout scenario.Rollout) {
		apply := func(want router.Traffic) router.Reason {
			return w.Run(func() (router.Result, error) {
				result, err := w.Router(rollout.Mesh).Apply(w.Context(), want)
				return agree(w, result, err)
			}).Reason
		}
		withMatch := rollout.Steps[0]
		withMatch.Canaries = slices.Clone(withMatch.Canaries)
		withMatch.Canaries[0].Match = []router.Match{scenario.Header("x-beta", "1")}

		w.Scale("v2", 0)
		w.Check(apply(withMatch) == router.ReasonNotReady, "the canary has no pods")
		w.Scale("v2", 1)
		w.Check(apply(withMatch) == router.ReasonDone, "the canary has pods")
		w.Check(onlyClaim(w).Observation.Asked.Equal(withMatch), "asked: %+v", onlyClaim(w).Observation.Asked)
		w.Scale("v2", 0)
		w.Check(onlyClaim(w).Result.Reason == router.ReasonEmptied, "before the owner has noticed: %+v", onlyClaim(w).Result)
		w.Check(apply(withMatch) == router.ReasonDiverted, "the canary has died")
		w.Scale("v2", 1)
		for _, want := range rollout.Steps {
			apply(want)
		}
		w.Run(func() (router.Result, error) {
			result, err := w.Router(rollout.Mesh).Finalize(w.Context())
			return agree(w, result, err)
		})
		w.Check(len(claims(w)) == 0, "claims are left")
	})
}

func TestAClaimShowsWhatItsOwnerHasYetToWrite(t *testing.T) {
	eachRollout(t, func(w *scenario.World, rollout scenario.Rollout) {
		w.Scale("v2", 0)
		w.Try(w.Router(rollout.Mesh), rollout.Steps[0], router.ReasonNotReady)
		w.Scale("v2", 1)
		claim := onlyClaim(w)
		w.Check(!claim.Result.Done && len(claim.Due) > 0 && strings.Contains(claim.Result.Message, "Waiting for the owner"), "got %+v", claim.Result)
	})
}

func TestAClaimTellsAWaitingFinalizeFromAnApply(t *testing.T) {
	w, m := scenario.NewWorld(t, scenario.InMemory(), "shop"), scenario.Meshes()[0]
	w.Create(m.Object("web", m.Rule("", "", "web")))
	w.Shift(w.Router(m), scenario.Hosts(100))
	w.Scale("v1", 0)
	_, err := w.Router(m).Finalize(t.Context())
	w.Must(err)
	claim := onlyClaim(w)
	w.Check(claim.Finalizing && claim.Result.Reason == router.ReasonNotReady && claim.Result.Backend.Service == "web", "got %+v", claim)
	w.Shift(w.Router(m), scenario.Hosts(100))
	w.Check(!onlyClaim(w).Finalizing, "an Apply has followed")
}

func TestAClaimNeedsNoneOfItsOwnersConfig(t *testing.T) {
	m := scenario.Meshes()[0]
	for name, setup := range map[string]func(*scenario.World) router.Router{
		"named routes": func(w *scenario.World) router.Router {
			w.Create(m.Object("web", m.Rule("a", "/a", "web"), m.Rule("b", "", "web")))
			return w.Router(m, func(s *scenario.Setup) { s.Routes = []string{"b"} })
		},
		"an alias": func(w *scenario.World) router.Router {
			w.Create(m.Object("web", m.Rule("", "", "shared")))
			return w.Router(m, func(s *scenario.Setup) { s.Settings.Aliases, s.Settings.Name = []string{"shared"}, "edge" })
		},
		"a template": func(w *scenario.World) router.Router { return w.Istio(w.Template("spec: {hosts: [web]}")) },
	} {
		t.Run(name, func(t *testing.T) {
			w := scenario.NewWorld(t, scenario.InMemory(), "shop")
			r := setup(w)
			for _, want := range []router.Traffic{scenario.Hosts(0), scenario.Hosts(10, scenario.Header("a", "b")), scenario.Hosts(100), scenario.Hosts(0)} {
				_, _ = agree(w, w.Shift(r, want), nil)
			}
		})
	}
}

func TestAHandleAbortsAndFinalizesAndDoesNoMore(t *testing.T) {
	eachRollout(t, func(w *scenario.World, rollout scenario.Rollout) {
		before := w.Snapshot()
		w.Shift(w.Router(rollout.Mesh), rollout.Steps[0])
		handle := onlyClaim(w).Handle
		w.Refuses(handle, rollout.Steps[1], router.ErrUnsupported, "take requests away")
		w.Shift(handle, router.Traffic{Stable: rollout.Steps[0].Stable})
		seen, err := handle.Observe(w.Context())
		w.Check(err == nil && len(seen.Routes) == 1 && len(seen.Routes[0].Shares) == 1, "after the abort: %+v, %v", seen.Routes, err)
		w.Restores(handle, before)
	})

	w := scenario.NewWorld(t, scenario.InMemory(), "shop")
	w.Shift(w.Istio(w.Template("spec: {hosts: [web]}")), scenario.Hosts(10))
	w.Refuses(onlyClaim(w).Handle, scenario.Hosts(0), router.ErrUnsupported, "templates")
}

func TestAHandleAbortsBesideGeneratedRulesAndKeepsThem(t *testing.T) {
	w, m := scenario.NewWorld(t, scenario.InMemory(), "shop"), scenario.Meshes()[0]
	w.Create(m.Object("web", m.Rule("", "", "shared")))
	w.Shift(w.Istio(func(c *istio.Config) {
		c.DestinationRules = append(c.DestinationRules, scenario.Typed[networkingv1beta1.DestinationRule](w, "{metadata: {name: theirs}, spec: {host: legacy}}"))
	}), scenario.Subsets("v1", "v2", 10))
	w.Shift(onlyClaim(w).Handle, scenario.Subsets("v1", "", 0))
	w.Expect("v1=100")
	w.Check(w.Get("DestinationRule", "theirs") != nil, "the rule from the template is gone")
}

func TestAHandleLeavesOtherRoutesAlone(t *testing.T) {
	w, m := scenario.NewWorld(t, scenario.InMemory(), "shop"), scenario.Meshes()[0]
	w.Create(m.Object("web", m.Rule("a", "/a", "web"), m.Rule("b", "", "web")))
	w.Shift(w.Router(m, func(s *scenario.Setup) { s.Routes = []string{"b"} }), scenario.Hosts(10))
	w.Shift(onlyClaim(w).Handle, scenario.Hosts(10))
	w.Expect("v1=100", scenario.Get("/a"))
}

func TestAnUnreadableRecordIsReportedOnce(t *testing.T) {
	setRecords := func(text any) func(kube.Tree) {
		return func(object kube.Tree) {
			annotations := jsontree.Map(object, "metadata", "annotations")
			for key := range annotations {
				if annotations[key] = text; text == nil {
					delete(annotations, key)
				}
			}
		}
	}
	for name, c := range map[string]struct {
		objects    []string
		text       any
		knowsOwner bool
		words      string
	}{
		"on a route":    {[]string{"HTTPRoute web"}, "{}", true, "damaged"},
		"on a Service":  {[]string{"Service shared"}, "{}", true, "damaged"},
		"lost":          {[]string{"HTTPRoute web"}, nil, true, "missing"},
		"on every part": {[]string{"HTTPRoute web", "Service shared", "Service shared-canary"}, "{}", false, "damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			w, rollout := scenario.NewWorld(t, scenario.InMemory(), "shop"), scenario.Rollouts()[2]
			w.Create(rollout.Manifests)
			w.Shift(w.Router(rollout.Mesh), rollout.Steps[0])
			for _, object := range c.objects {
				kind, name, _ := strings.Cut(object, " ")
				w.Edit(kind, name, setRecords(c.text))
			}
			claim := onlyClaim(w)
			w.Check(errors.Is(claim.Err, router.ErrRecord) && strings.Contains(claim.Err.Error(), c.words), "got %v", claim.Err)
			w.Check(len(claim.Objects) == 3 && (claim.Owner == w.Owner) == c.knowsOwner && (claim.Handle != nil) == c.knowsOwner, "got %+v", claim)
		})
	}
}

func TestClaimsAreFoundByNamespaceAndWithFewRights(t *testing.T) {
	w, m := scenario.NewWorld(t, scenario.InMemory(), "shop"), scenario.Meshes()[0]
	w.Create(strings.ReplaceAll(m.Object("web", m.Rule("", "", "web.shop.svc.cluster.local")), "$NS", "edge") + m.Object("web", m.Rule("", "", "web")))
	w.CreateOwner()
	w.Shift(w.Istio(func(c *istio.Config) {
		c.VirtualServices = append(c.VirtualServices, istio.VirtualService{Name: "web", Namespace: "edge"})
	}), scenario.Hosts(10))
	find := func(query router.ClaimQuery) ([]router.Claim, error) {
		return routing.Claims(t.Context(), w.Cluster, routing.Scope{}, query)
	}
	for namespace, want := range map[string]int{"": 1, "shop": 1, "edge": 1, "other": 0} {
		found, err := find(router.ClaimQuery{Namespace: namespace})
		w.Check(err == nil && len(found) == want, "in %q: %d claims, %v", namespace, len(found), err)
	}
	found, err := find(router.ClaimQuery{Match: func(owner ownership.Owner) bool { return owner.Name != "web" }})
	w.Check(err == nil && len(found) == 0, "another's: %d claims, %v", len(found), err)

	w.Server.Intercept(func(r kubetest.Request) kubetest.Fault {
		if r.Verb == "list" && (r.Namespace != "shop" || r.Kind == "Service") {
			return kubetest.Fault{Status: http.StatusForbidden}
		}
		return kubetest.Fault{}
	})
	found, err = find(router.ClaimQuery{Namespace: "shop"})
	w.Check(errors.Is(err, router.ErrForbidden) && strings.Count(err.Error(), `"list" on "services"`) == 1, "got %v", err)
	w.Check(len(found) == 1 && len(found[0].Observation.Routes) == 2 && found[0].Result.Done && found[0].Proof == ownership.Present, "got %+v", found)
}

func TestClaimsReadEachKindOnceHoweverManyThereAre(t *testing.T) {
	w, m := scenario.NewWorld(t, scenario.InMemory(), "shop"), scenario.Meshes()[0]
	var lists []int
	for i := range 3 {
		w.Owner.Name, w.Owner.UID = fmt.Sprint("web-", i), fmt.Sprint(i)
		w.Create(m.Object(w.Owner.Name, m.Rule("", "", "shared")))
		w.Shift(w.Router(m, func(s *scenario.Setup) { s.Objects = []string{w.Owner.Name} }), scenario.Subsets("v1", "v2", 10))
		w.Server.ResetRequests()
		w.Check(len(claims(w)) == i+1, "not every claim was found")
		lists = append(lists, len(slices.DeleteFunc(w.Server.Requests(), func(r kubetest.Request) bool { return r.Verb != "list" || r.Namespace != "" })))
	}
	w.Check(lists[2] == lists[0], "lists of the whole cluster: %v", lists)
}
