package scenario

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/nginx"
	"github.com/trafficshift/trafficshift/router"
)

// In these scenarios it matters which controller serves an Ingress, and how.
func ingressControllerScenarios() []func(*World) {
	return []func(*World){
		anotherControllersIngressIsRefused, aControllerThatChangesTakesTheCanaryAway, aReportOnEachIngressIsLeftAlone,
		aPathsBackendChangesBetweenBridges, aHeaderThatNginxDropsIsRefused, aDefaultBackendIsNamed,
	}
}

func traefikProxyScenarios() []func(*World) {
	return []func(*World){aCopySaysItsSyntax, aPatternThatTraefikCannotCompileIsRefused, aMirrorLetsALargeBodyStream}
}

// ingressClass makes one that is named after the namespace, since a class has none.
func ingressClass(w *World, controller string) string {
	name := w.Namespace + "-" + jsontree.Seed.Text(controller).Short(4)
	w.Create(fmt.Sprintf("{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: %s}, spec: {controller: %s}}", name, controller))
	return name
}

func ingressOfClass(w *World, class string) {
	w.Create(strings.Replace(Nginx().Object("web", Nginx().Rule("", "", "web")), "ingressClassName: nginx", "ingressClassName: "+class, 1))
}

func anotherControllersIngressIsRefused(w *World) {
	for controller, advice := range map[string]string{
		"traefik.io/ingress-controller": "IngressRoute", "ingress.k8s.aws/alb": "gatewayapi", "acme.io/internal-nginx": "Config.Controller",
	} {
		ingressOfClass(w, ingressClass(w, controller))
		w.Refuses(w.Router(Nginx()), Hosts(10), router.ErrUnsupported, controller, advice)
	}
	ingressOfClass(w, "absent")
	w.Refuses(w.Router(Nginx()), Hosts(10), router.ErrUnsupported, "no IngressClass")
	declared, err := nginx.New(w.Cluster, nginx.Config{Owner: w.Owner, Namespace: w.Namespace, Settings: w.Settings(), Ingresses: []nginx.Ingress{{Name: "web"}}, Controller: nginx.IngressNginx})
	w.Must(err)
	w.Shift(declared, Hosts(10))
	w.Shift(w.Router(Nginx()), only("web")) // An abort needs no class.
	w.Expect("v1=100")
	ingressOfClass(w, ingressClass(w, "k8s.io/ingress-nginx"))
	w.Shift(w.Router(Nginx()), Hosts(10))
	w.Expect("v1=90 v2=10")
}

func aControllerThatChangesTakesTheCanaryAway(w *World) {
	atHalf(w)
	other := ingressClass(w, "ingress.k8s.aws/alb")
	w.Edit("Ingress", "web", func(object kube.Tree) { jsontree.Map(object, "spec")["ingressClassName"] = other })
	w.fails(w.Router(Nginx()), Hosts(50, toCanary()), router.ErrUnsupported)
	w.Check(!slices.ContainsFunc(w.List("Ingress"), isCanaryIngress), "the duplicate is left:\n%s", w.Snapshot())
}

func aReportOnEachIngressIsLeftAlone(w *World) {
	const report, guard = "field.cattle.io/publicEndpoints", "acme.io/allow-list"
	annotate := func(name, key, value string) {
		w.Edit("Ingress", name, func(object kube.Tree) {
			object["metadata"] = jsontree.With(jsontree.Map(object, "metadata"), value, "annotations", key)
		})
	}
	plain(w, Nginx(), "web")
	annotate("web", report, "ingressName: web")
	annotate("web", guard, "office")
	w.Shift(w.Router(Nginx()), Hosts(10))
	ingresses := w.List("Ingress")
	canary := jsontree.String(ingresses[slices.IndexFunc(ingresses, isCanaryIngress)], "metadata", "name")
	annotate(canary, report, "ingressName: "+canary)
	changes := w.Shift(w.Router(Nginx()), Hosts(10)).Changes
	w.Check(len(changes) == 0, "they write in turn:\n%s", changes)

	annotate("web", guard, "vpn")
	w.Shift(w.Router(Nginx()), Hosts(10))
	w.Check(jsontree.String(w.Get("Ingress", canary), "metadata", "annotations", guard) == "vpn", "the source's change is not copied:\n%s", w.Snapshot())
}

func aPathsBackendChangesBetweenBridges(w *World) {
	before := plain(w, Nginx(), "web")
	// namedSince has the Services that some Ingress names, and leftAt when the path last stopped leading to one.
	namedSince, leftAt, main := map[string]time.Time{"web": {}}, map[string]time.Time{}, "web"
	w.Fault = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		response, err := send()
		if request.Method == http.MethodGet {
			return response, err
		}
		named, next := map[string]time.Time{}, main
		for _, ingress := range w.List("Ingress") {
			service := jsontree.String(jsontree.List(jsontree.List(ingress, "spec", "rules")[0], "http", "paths")[0], "backend", "service", "name")
			since, known := namedSince[service]
			if named[service] = since; !known {
				named[service] = w.Now()
			}
			if !isCanaryIngress(ingress) {
				next = service
			}
		}
		if namedSince = named; next != main {
			w.Check(w.Now().Sub(named[next]) >= router.DefaultSettle, "the path leads to %s before the workers know it", next)
			leftAt[main], main = w.Now(), next
		}
		for service, at := range leftAt {
			_, known := named[service]
			w.Check(known || w.Now().Sub(at) >= router.DefaultSettle, "the workers forget %s before the reload", service)
		}
		return response, err
	}
	swapped := router.Traffic{Stable: router.Backend{Service: "web-canary"}, Canaries: []router.Canary{{Service: "web", Percent: 30}}}
	for _, step := range []struct {
		want  router.Traffic
		where string
	}{{Hosts(100), "v2=100"}, {Hosts(50), "v1=50 v2=50"}, {swapped, "v1=30 v2=70"}, {Hosts(100), "v2=100"}, {only("web"), "v1=100"}, {Hosts(10), "v1=90 v2=10"}, {Hosts(100), "v2=100"}} {
		w.Shift(w.Router(Nginx()), step.want)
		w.Expect(step.where)
	}
	_, err := w.Router(Nginx()).Apply(w.Context(), only("web"))
	w.Must(err)
	w.Expect("v1=100") // An abort waits for no bridge.
	w.Restores(w.Router(Nginx()), before)
}

func aHeaderThatNginxDropsIsRefused(w *World) {
	plain(w, Nginx(), "web")
	for _, name := range []string{"x_canary", "x.canary", "Host"} {
		w.Refuses(w.Router(Nginx()), Hosts(0, Header(name, "yes")), router.ErrUnsupported, "Canaries[0].Match")
	}
	w.Shift(w.Router(Nginx()), Hosts(0, Header("x-canary", "yes")))
	w.Expect("v2=100", Get("/", "x-canary", "yes"))
}

func aDefaultBackendIsNamed(w *World) {
	w.Create("{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web, namespace: $NS}, spec: {ingressClassName: nginx, defaultBackend: {service: {name: web, port: {number: 80}}}}}")
	refusal := w.Refuses(w.Router(Nginx()), Hosts(10), router.ErrNoRoute, "default backend is web")
	w.Check(!strings.Contains(refusal.Message, "delegate") && !strings.Contains(refusal.Message, "[]"), "it misleads: %s", refusal.Message)
}

func aCopySaysItsSyntax(w *World) {
	w.Create(IngressRoute("web", TraefikRoute("Host(`web.$NS`) && PathPrefix(`/{id:[0-9]+}`)", 0, "web")))
	w.Refuses(w.Router(Traefik()), Hosts(0, toCanary()), router.ErrUnsupported, "syntax")
	w.Refuses(w.Router(Traefik()), Hosts(0, Header("host", "beta.example")), router.ErrUnsupported, "Host")
	plain(w, Traefik(), "web")
	w.Shift(w.Router(Traefik()), Hosts(0, toCanary()))
	routes := jsontree.List(w.Get("IngressRoute", "web"), "spec", "routes")
	w.Check(jsontree.String(routes[0], "syntax") == "v3" && jsontree.Get(routes[1], "syntax") == nil, "got %v", routes)
}

func aPatternThatTraefikCannotCompileIsRefused(w *World) {
	plain(w, Traefik(), "web")
	cookies := func(pattern string) router.Traffic {
		return Hosts(0, router.Match{Cookies: map[string]router.StringMatch{"a": {Regex: pattern}, "b": {Regex: pattern}, "c": {Regex: pattern}}})
	}
	w.Refuses(w.Router(Traefik()), cookies(strings.Repeat("(?:ab|cd|ef){1000}", 50)), router.ErrUnsupported, "too large")
	w.Shift(w.Router(Traefik()), cookies("[a-f]{8}"))
}

func aMirrorLetsALargeBodyStream(w *World) {
	plain(w, Traefik(), "web")
	w.Shift(w.Router(Traefik()), mirrored())
	limited := slices.ContainsFunc(w.List("TraefikService"), func(service kube.Tree) bool {
		return jsontree.Int(service, "spec", "mirroring", "maxBodySize") == 1<<20
	})
	w.Check(limited, "got\n%s", w.Snapshot())
}
