package nginx_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/nginx"
	"github.com/trafficshift/trafficshift/router"
)

const nginxKey = "nginx.ingress.kubernetes.io/"

func canaryIngresses(w scenario.IngressWorld) []kube.Tree {
	return slices.DeleteFunc(w.List("Ingress"), func(i kube.Tree) bool { return jsontree.Get(i, "metadata", "annotations", nginxKey+"canary") == nil })
}

func TestSeveralIngressesHostsAndPaths(t *testing.T) {
	w := scenario.Behind(t, scenario.Nginx(), scenario.Ingress("web", "", "a/=web", "a/old=legacy", "b/api=web")+scenario.Ingress("more", "", "c/=web"))
	r, err := nginx.New(w.Cluster, nginx.Config{
		Owner: w.Owner, Namespace: w.Namespace, Settings: w.Settings(), Ingresses: []nginx.Ingress{{Name: "web"}, {Name: "more"}}, Controller: nginx.IngressNginx,
	})
	w.Must(err)
	for _, step := range []struct {
		percent float64
		want    string
	}{{0.01, "web-canary=0.01 web=99.99"}, {100, "web-canary=100"}, {30, "web-canary=30 web=70"}, {100, "web-canary=100"}} {
		w.Shift(r, scenario.Hosts(step.percent, scenario.Header("x-beta", "yes")))
		for _, where := range []string{"a/", "b/api", "c/"} {
			w.Sends(where, step.want)
			w.Sends(where, "web-canary=100", "x-beta", "yes")
		}
		w.Sends("a/old", "legacy=100", "x-beta", "yes")
	}
	w.Restores(r, w.Before)
}

func TestTheNextRolloutMayLeadBackToTheUsersOwnService(t *testing.T) {
	w := scenario.Behind(t, scenario.Nginx(), scenario.Ingress("web", "", "a/=web"))
	r, back := w.RouterFor(), scenario.Only("web-canary")
	w.Shift(r, scenario.Hosts(100))
	w.Shift(r, back)
	back.Canaries = []router.Canary{{Service: "web", Percent: 20, Match: []router.Match{scenario.Header("x-beta", "yes")}}}
	w.Shift(r, back)
	w.Sends("a/", "web-canary=80 web=20")
	w.Sends("a/", "web=100", "x-beta", "yes")
	w.Restores(r, w.Before)
}

func TestTheCanaryIngressKeepsWhatProtectsItsSource(t *testing.T) {
	w := scenario.Behind(t, scenario.Nginx(), scenario.Ingress("web", nginxKey+"auth-url: 'http://login', "+nginxKey+"whitelist-source-range: 10.0.0.0/8, "+
		nginxKey+"affinity: cookie, external-dns.alpha.kubernetes.io/target: cdn, cert-manager.io/issuer: acme, meta.helm.sh/release-name: web", "a/=web"))
	for percent, affinity := range map[float64]string{0: "legacy", 10: ""} {
		w.Shift(w.RouterFor(), scenario.Hosts(percent, scenario.Header("x-beta", "yes")))
		canary := canaryIngresses(w)[0]
		notes := jsontree.Strings(canary, "metadata", "annotations")
		w.Check(notes[nginxKey+"auth-url"] == "http://login" && notes[nginxKey+"whitelist-source-range"] != "", "it is unprotected: %v", notes)
		w.Check(jsontree.List(canary, "spec", "tls") != nil && jsontree.String(canary, "spec", "ingressClassName") == "nginx", "its spec is %v", canary["spec"])
		w.Check(notes["external-dns.alpha.kubernetes.io/target"] == "cdn", "its hosts would get other DNS records: %v", notes)
		w.Check(notes["cert-manager.io/issuer"]+notes["meta.helm.sh/release-name"] == "", "other tools would take it for theirs: %v", notes)
		w.Check(notes[nginxKey+"affinity-canary-behavior"] == affinity, "at %v%%, it has %v", percent, notes)
	}
}

func TestNeighboursThatWouldSpoilACanaryAreRefused(t *testing.T) {
	for name, c := range map[string]struct {
		neighbour string
		kind      error
		words     string
	}{
		"a preview host":    {scenario.Ingress("other", "", "preview/=web-canary"), router.ErrUnsupported, "sends nothing to a canary"},
		"another host":      {scenario.Ingress("other", "", "b/=web"), router.ErrUnsupported, "would be split with it"},
		"another canary":    {scenario.Ingress("other", nginxKey+"canary: 'true'", "a/=legacy"), router.ErrOwned, "a path has only one"},
		"a default backend": {"{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: other, namespace: $NS}, spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}}", router.ErrUnsupported, "its default backend"},
	} {
		t.Run(name, func(t *testing.T) {
			w := scenario.Behind(t, scenario.Nginx(), scenario.Ingress("web", "", "a/=web"))
			w.Create(c.neighbour)
			w.Refuses(w.RouterFor(), scenario.Hosts(10), c.kind, "shop/other", c.words)
			w.Delete("Ingress", "other")
			w.Shift(w.RouterFor(), scenario.Hosts(10))

			// One that comes later does not stand in the way of an abort.
			w.Create(c.neighbour)
			w.Shift(w.RouterFor(), scenario.Only("web"))
			w.Delete("Ingress", "other")
			w.Sends("a/", "web=100")
		})
	}
}

func TestTraefiksNginxAllowsAPreviewHost(t *testing.T) {
	w := scenario.Behind(t, scenario.Nginx(), scenario.Ingress("web", "", "a/=web")+scenario.Ingress("preview", "", "preview/=web-canary"))
	r, err := nginx.New(w.Cluster, nginx.Config{
		Owner: w.Owner, Namespace: w.Namespace, Settings: w.Settings(), Ingresses: []nginx.Ingress{{Name: "web"}}, Controller: nginx.Traefik,
	})
	w.Must(err)
	w.Shift(r, scenario.Hosts(10))
	w.Check(len(canaryIngresses(w)) == 1, "there is no canary Ingress")
}

func TestAPathIsNeverSplitThreeWays(t *testing.T) {
	w := scenario.Behind(t, scenario.Nginx(), scenario.Ingress("web", "", "a/=web"))
	w.Scale("v1", 0)
	w.Try(w.RouterFor(), scenario.Hosts(50), router.ReasonUnserved)
	next := router.Traffic{Stable: router.Backend{Service: "web"}, Canaries: []router.Canary{{Service: "legacy", Percent: 10}}}
	result := w.Try(w.RouterFor(), next, router.ReasonNotReady)
	w.Sends("a/", "web-canary=50 web=50")
	w.Check(len(result.Drift) == 0, "we did not write what we recorded: %v", result.Drift)
	w.Scale("v1", 1)
	w.Shift(w.RouterFor(), next)
	w.Sends("a/", "legacy=10 web=90")
}

func TestACanaryIngressIsFoundWhateverBecomesOfItsSource(t *testing.T) {
	source := scenario.Ingress("web", "", "a/=web")
	for name, mishap := range map[string]func(w scenario.IngressWorld){
		"replaced": func(w scenario.IngressWorld) { w.Create(source) },
		"deleted":  func(w scenario.IngressWorld) { w.Delete("Ingress", "web") },
		"kept, and taken up again": func(w scenario.IngressWorld) {
			w.Finalize(w.RouterFor(), router.Keep())
			w.Sends("a/", "web-canary=30 web=70")
			w.Shift(w.RouterFor(), scenario.Only("web"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := scenario.Behind(t, scenario.Nginx(), source)
			w.Shift(w.RouterFor(), scenario.Hosts(30))
			mishap(w)
			w.Finalize(w.RouterFor())
			w.Check(len(canaryIngresses(w)) == 0, "it is left:\n%s", w.Snapshot())
		})
	}
}

func TestAnEditedCanaryIngressIsMended(t *testing.T) {
	w := scenario.Behind(t, scenario.Nginx(), scenario.Ingress("web", "", "a/=web"))
	w.Shift(w.RouterFor(), scenario.Hosts(30))
	w.Edit("Ingress", jsontree.String(canaryIngresses(w)[0], "metadata", "name"), func(canary kube.Tree) {
		notes := jsontree.Map(canary, "metadata", "annotations")
		notes[nginxKey+"canary-weight"], notes[nginxKey+"canary-by-header"] = "100", "x-door"
	})
	result := w.Shift(w.RouterFor(), scenario.Hosts(30))
	w.Sends("a/", "web-canary=30 web=70", "x-door", "always")
	w.Check(len(result.Drift) == 1, "the drift is %v", result.Drift)
}

func TestAPortsNameIsKeptOrLookedUp(t *testing.T) {
	w := scenario.Behind(t, scenario.Nginx(), strings.Replace(scenario.Ingress("web", "", "a/=web"), "number: 80", "name: http", 1))
	for ports, want := range map[string]string{"{name: http, port: 81}": "map[name:http]", "{name: grpc, port: 90}, {name: web, port: 80}": "map[number:80]"} {
		w.Create("{apiVersion: v1, kind: Service, metadata: {name: web-canary, namespace: $NS}, spec: {selector: {version: v2}, ports: [" + ports + "]}}")
		w.Shift(w.RouterFor(), scenario.Hosts(10))
		path := jsontree.List(jsontree.List(canaryIngresses(w)[0], "spec", "rules")[0], "http", "paths")[0]
		w.Check(fmt.Sprint(jsontree.Get(path, "backend", "service", "port")) == want, "with the ports %s, the canary's path is %v", ports, path)
	}
}

func TestAMatchThatServesKeepsTheCanaryIngressWhileStableIsEmpty(t *testing.T) {
	w := scenario.Behind(t, scenario.Nginx(), scenario.Ingress("web", "", "a/=web"))
	w.Scale("v1", 0)
	w.Try(w.RouterFor(), scenario.Hosts(10, scenario.Header("x-beta", "yes")), router.ReasonUnserved)
	next := router.Traffic{Stable: router.Backend{Service: "web"}, Canaries: []router.Canary{{Service: "legacy", Percent: 10}}}
	w.Try(w.RouterFor(), next, router.ReasonNotReady)
	w.Sends("a/", "web-canary=100", "x-beta", "yes")
	w.Scale("v1", 1)
	w.Shift(w.RouterFor(), next)
	w.Sends("a/", "legacy=10 web=90", "x-beta", "yes")
}

func TestANeighbourIsFoundOnTheWayDownFromAnotherPort(t *testing.T) {
	w := scenario.Behind(t, scenario.Nginx(), scenario.Ingress("web", "", "a/=web")+scenario.Ingress("other", "", "b/=web"))
	w.Create("{apiVersion: v1, kind: Service, metadata: {name: web-canary, namespace: $NS}, spec: {selector: {version: v2}, ports: [{port: 8080}]}}")
	w.Shift(w.RouterFor(), scenario.Hosts(100))
	_, err := w.RouterFor().Apply(w.Context(), scenario.Hosts(50))
	w.Check(errors.Is(err, router.ErrUnsupported) && strings.Contains(err.Error(), "would be split with it"), "got %v", err)
	w.Sends("a/", "web=100")
	w.Sends("b/", "web=100")
}

func TestTheUsersBackendSurvivesAnEditOfItsPathWhileItIsTheCanary(t *testing.T) {
	w := scenario.Behind(t, scenario.Nginx(), scenario.Ingress("web", "", "a/=web"))
	back := scenario.Only("web-canary")
	w.Shift(w.RouterFor(), scenario.Hosts(100))
	back.Canaries = []router.Canary{{Service: "web", Percent: 10}}
	w.Shift(w.RouterFor(), back)
	w.Edit("Ingress", "web", func(object kube.Tree) { jsontree.Map(jsontree.List(object, "spec", "rules")[0])["host"] = "b" })
	w.Finalize(w.RouterFor())
	w.Sends("b/", "web=100")
}

func TestAHeaderTestThatWouldOutrankANarrowerPathIsRefusedUnlessTraefikIsRuledOut(t *testing.T) {
	for paths, isRefused := range map[[2]string]bool{
		{"a/=web", "a/admin=legacy"}: true, {"'*.shop'/=web", "admin.shop/=legacy"}: true, {"a/api=web", "a/api/keys=legacy"}: true,
		{"a/=web", "b/admin=legacy"}: false, {"a/api=web", "a/=legacy"}: false, {"a/api=web", "a/apikeys=legacy"}: false,
		{"a/=web", "a/a/path/that/stays/ahead=legacy"}: false, {"a/=web", "a/api=web"}: false,
	} {
		w := scenario.Behind(t, scenario.Nginx(), scenario.Ingress("web", "", paths[:]...))
		behind := func(controller nginx.Controller) router.Router {
			r, err := nginx.New(w.Cluster, nginx.Config{
				Owner: w.Owner, Namespace: w.Namespace, Settings: w.Settings(), Ingresses: []nginx.Ingress{{Name: "web"}}, Controller: controller,
			})
			w.Must(err)
			return r
		}
		for controller, remedy := range map[nginx.Controller]string{nginx.Traefik: "weight alone", nginx.FromClass: "Config.Controller"} {
			if w.Shift(behind(controller), scenario.Hosts(10)); isRefused {
				w.Refuses(behind(controller), scenario.Beta(10), router.ErrUnsupported, remedy)
			} else {
				w.Shift(behind(controller), scenario.Beta(10))
			}
		}
		w.Shift(behind(nginx.IngressNginx), scenario.Beta(10))
	}
}
