//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/trafficshift/trafficshift/examples/provider"
	"github.com/trafficshift/trafficshift/nginx"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/routing"
	"github.com/trafficshift/trafficshift/test/internal/load"
	"github.com/trafficshift/trafficshift/traefik"
)

// ingressServices has web, which selects every version, and v1 and v2, which select one each.
const ingressServices = `
{apiVersion: v1, kind: Service, metadata: {namespace: $NS, name: web}, spec: {selector: {app: web}, ports: [{name: http, port: 80, targetPort: http}]}}
---
{apiVersion: v1, kind: Service, metadata: {namespace: $NS, name: v1}, spec: {selector: {version: v1}, ports: [{name: http, port: 80, targetPort: http}]}}
---
{apiVersion: v1, kind: Service, metadata: {namespace: $NS, name: v2}, spec: {selector: {version: v2}, ports: [{name: http, port: 80, targetPort: http}]}}
---
`

const nginxIngress = `
{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: nginx}, spec: {controller: k8s.io/ingress-nginx}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {namespace: $NS, name: web}
spec:
  ingressClassName: nginx
  rules: [{host: $NS.example, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {name: http}}}}]}}]
`

const ingressRoute = `
apiVersion: traefik.io/v1alpha1
kind: IngressRoute
metadata: {namespace: $NS, name: web}
spec:
  routes:
  - {kind: Rule, match: 'Host("$NS.example")', services: [{name: web, port: 80}]}
`

// weightedService lists the canary ahead of time, as users of other rollout tools do.
const weightedService = `
apiVersion: traefik.io/v1alpha1
kind: IngressRoute
metadata: {namespace: $NS, name: web}
spec: {routes: [{kind: Rule, match: 'Host("$NS.example")', services: [{name: web, kind: TraefikService}]}]}
---
apiVersion: traefik.io/v1alpha1
kind: TraefikService
metadata: {namespace: $NS, name: web}
spec: {weighted: {services: [{name: v1, port: 80, weight: 100}, {name: v2, port: 80, weight: 0}]}}
`

// ingressRollout is a rollout behind one of Traefik's ingress providers.
type ingressRollout struct {
	*rollout
	url string
	v1  *load.Backend
}

func behindIngress(t *testing.T, namespace, manifests string) ingressRollout {
	proxy, err := sharedTraefik()
	must(t, err)
	return ingressRollout{newRollout(t, namespace, ingressServices+manifests), proxy.URL, deploy(t, namespace, "v1")}
}

func (r ingressRollout) get(path, header, value string) load.Call {
	return load.HTTP(r.url+path, map[string]string{"Host": r.namespace + ".example", header: value})
}

func (r ingressRollout) plain() load.Call { return r.get("/", "Accept", "*/*") }

func (r ingressRollout) drive(built router.Router, err error) {
	must(r.T, err)
	r.router = built
	r.start(r.plain())
}

func onNginx(t *testing.T, namespace string) ingressRollout {
	r := behindIngress(t, namespace, nginxIngress)
	r.drive(nginx.New(r.cluster, nginx.Config{
		Owner: r.owner(), Namespace: namespace, Settings: settings(), Ingresses: []nginx.Ingress{{Name: "web"}}, Controller: nginx.Traefik,
	}))
	return r
}

func onIngressRoute(t *testing.T, namespace, moreRoutes string) ingressRollout {
	r := behindIngress(t, namespace, ingressRoute+moreRoutes)
	r.drive(traefik.New(r.cluster, traefik.Config{Owner: r.owner(), Namespace: namespace, Settings: settings(), Routes: []traefik.Route{{Name: "web"}}}))
	return r
}

func TestNginxRollout(t *testing.T) {
	r := onNginx(t, "rollout-nginx")
	r.walk(clones, r.v1, r.get("/", "X-Canary", "always"))
}

func TestIngressRouteRollout(t *testing.T) {
	r := onIngressRoute(t, "rollout-ingressroute", "")
	r.walk(clones, r.v1, r.get("/", "X-Canary", "always"))
}

// awkward would end a rule's string, or be read as a regex.
const awkward = "a.b`\") || Path(\"/"

func TestNginxMatchesBesideAWeight(t *testing.T) {
	r := onNginx(t, "features-nginx")
	r.shift(clones("v1", "", 0))
	deploy(t, r.namespace, "v2")
	r.shift(clones("v1", "v2", 12.5, router.Match{Cookies: map[string]router.StringMatch{"beta": {Exact: "a.b"}}}))
	r.expectAll(r.get("/", "Cookie", "x=1; beta=a.b"), "v2")
	r.expect("v2", 12.5)
	r.shift(clones("v1", "v2", 0, router.Match{Headers: map[string]router.StringMatch{"x-text": {Exact: awkward}}}))
	r.expectAll(r.get("/", "X-Text", awkward), "v2")
	r.expectAll(r.get("/", "X-Text", strings.Replace(awkward, ".", "X", 1)), "v1")
	r.finalize()
	r.finish(load.Counts{})
}

func TestIngressRouteMatchesStealNothing(t *testing.T) {
	// This is just ahead of the route that is shifted, whose priority is the length of its rule.
	const namespace = "matches-ingressroute"
	r := onIngressRoute(t, namespace, fmt.Sprintf(`  - {kind: Rule, match: 'Host("$NS.example") && Path("/admin")', priority: %d, services: [{name: v1, port: 80}]}`,
		len(`Host("`+namespace+`.example")`)+1))
	r.shift(clones("v1", "", 0))
	deploy(t, r.namespace, "v2")
	want := clones("v1", "v2", 0,
		router.Match{Headers: map[string]router.StringMatch{"x-text": {Exact: awkward}}},
		router.Match{Cookies: map[string]router.StringMatch{"beta": {Exact: "a.b"}}},
		router.Match{Query: map[string]router.StringMatch{"beta": {Present: true}}, Path: &router.StringMatch{Regex: "/[0-9]+"}, Method: "GET"})
	want.Canaries[0].RequestHeaders = router.HeaderEdits{Set: map[string]string{"x-track": "100%"}, Remove: []string{"x-text"}}
	r.shift(want)
	for _, call := range []load.Call{r.get("/", "X-Text", awkward), r.get("/", "Cookie", "x=1; beta=a.b"), r.get("/12?beta=1", "Accept", "*/*")} {
		r.expectAll(call, "v2")
	}
	for _, call := range []load.Call{r.get("/admin", "X-Text", awkward), r.get("/", "Cookie", "beta=aXb"), r.get("/12", "Accept", "*/*"), r.get("/12a?beta=1", "Accept", "*/*")} {
		r.expectAll(call, "v1")
	}
	edited, other := awaitVersion(t, r.get("/", "X-Text", awkward), "v2"), awaitVersion(t, r.plain(), "v1")
	if edited.RequestHeaders["x-track"] != "100%" || edited.RequestHeaders["x-text"] != "" || other.RequestHeaders["x-track"] != "" {
		t.Errorf("the canary got %v, and stable %v", edited.RequestHeaders, other.RequestHeaders)
	}
	r.finalize()
	r.finish(load.Counts{})
}

func TestIngressRouteMirrors(t *testing.T) {
	r := onIngressRoute(t, "mirror-ingressroute", "")
	r.shift(clones("v1", "", 0))
	v2 := deploy(t, r.namespace, "v2")
	want := clones("v1", "v2", 0)
	want.Canaries[0].Mirror = &router.Mirror{Percent: 20}
	r.shift(want)
	before := v2.Seen()
	counts, err := r.load.Next(sample)
	must(t, err)
	mirrored := 100 * float64(v2.Seen()-before) / float64(counts.Total())
	t.Logf("mirrored: asked 20%%, measured %.2f%%", mirrored)
	if math.Abs(mirrored-20) > 2 || counts.Percent("v1") != 100 {
		t.Errorf("the answers were %+v", counts)
	}
	r.shift(clones("v1", "", 0))
	r.retire(v2)
	r.expect("v1", 100)
	r.finalize()
	r.finish(load.Counts{})
}

func TestIngressRouteVisitorsStick(t *testing.T) {
	r := onIngressRoute(t, "sticky-ingressroute", "")
	r.shift(clones("v1", "", 0))
	deploy(t, r.namespace, "v2")
	sticky := func(percent float64) router.Traffic {
		want := clones("v1", "v2", percent)
		want.Sticky = &router.Sticky{Cookie: "side", SameSite: "Lax", MaxAgeSeconds: 600}
		return want
	}
	r.shift(sticky(30))
	r.expect("v2", 30)
	visitors := map[string]load.Call{}
	for _, version := range []string{"v1", "v2"} {
		cookie, attributes, _ := strings.Cut(awaitVersion(t, r.plain(), version).ResponseHeaders["set-cookie"], ";")
		if !strings.HasPrefix(cookie, "side=") || !strings.Contains(attributes, "SameSite=Lax") || !strings.Contains(attributes, "Max-Age=600") {
			t.Fatalf("%s sets %s;%s", version, cookie, attributes)
		}
		visitors[version] = r.get("/", "Cookie", cookie)
	}
	for _, percent := range []float64{30, 60} {
		r.shift(sticky(percent))
		for version, visitor := range visitors {
			r.expectAll(visitor, version)
		}
	}
	r.shift(sticky(0))
	r.expectAll(visitors["v2"], "v1")
	r.finalize()
	r.finish(load.Counts{})
}

func TestAWeightedServiceListsNoEmptyService(t *testing.T) {
	for name, build := range map[string]func(r ingressRollout) (router.Router, error){
		"traefik": func(r ingressRollout) (router.Router, error) {
			routes := []traefik.Route{{Kind: "TraefikService", Name: "web"}}
			return traefik.New(r.cluster, traefik.Config{Owner: r.owner(), Namespace: r.namespace, Settings: settings(), Routes: routes})
		},
		"example": func(r ingressRollout) (router.Router, error) {
			return routing.New(r.cluster, routing.Config{
				Owner: r.owner(), Namespace: r.namespace, Settings: settings(), Scope: routing.Scope{Providers: []routing.Provider{provider.Setup}},
				Spec: routing.Spec{Routes: []routing.Route{{Kind: "TraefikService", Name: "web"}}},
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := behindIngress(t, "weighted-"+name, weightedService)
			v2 := deploy(t, r.namespace, "v2")
			r.drive(build(r))
			hosts := func(percent float64) router.Traffic {
				return router.Traffic{Stable: router.Backend{Service: "v1"}, Canaries: []router.Canary{{Service: "v2", Percent: percent}}}
			}
			r.shift(hosts(10))
			r.expect("v2", 10)
			r.shift(router.Traffic{Stable: hosts(0).Stable})
			r.retire(v2)
			r.expect("v1", 100)

			deploy(t, r.namespace, "v2")
			r.shift(hosts(100))
			r.retire(r.v1)
			r.expect("v2", 100)
			deploy(t, r.namespace, "v1")
			time.Sleep(time.Second) // Traefik hears of endpoints as late as of routes.
			r.finalize()
			r.expect("v1", 100)
			r.finish(load.Counts{})
		})
	}
}

// When this fails, Traefik tolerates an idle Service without pods, and the providers omit one needlessly.
func TestControlAnEmptyServiceAtWeightZeroFailsItsRoute(t *testing.T) {
	r := behindIngress(t, "idle-control", weightedService)
	v2 := deploy(t, r.namespace, "v2")
	awaitVersion(t, r.plain(), "v1")
	r.retire(v2)
	eventually(t, func(ctx context.Context) error {
		if reply, err := r.plain()(ctx); !errors.Is(err, load.StatusError(404)) {
			return errors.Join(err, fmt.Errorf("got %+v, want 404", reply))
		}
		return nil
	})
}
