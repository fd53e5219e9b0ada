package scenario

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

// In these scenarios no proxy of Istio's would do what a VirtualService says.
func dataplaneScenarios() []func(*World) {
	return []func(*World){
		ambientNeedsAWaypoint, aHeadlessServiceIsRefused, eachRevisionHasTheSubsets, aServiceEntryHasToExist, aHostThatLeadsBackIsRefused, istioIsGivenFifteenSeconds,
	}
}

// forTheMesh is a VirtualService for the callers of a Service. more is further fields of its spec.
func forTheMesh(service, more string) string {
	return virtualService("web", fmt.Sprintf("hosts: [%s], %shttp: [{route: [{destination: {host: %[1]s}}]}]", service, more))
}

func labelled(manifest, labels string) string {
	return strings.Replace(manifest, "metadata: {", "metadata: {labels: {"+labels+"}, ", 1)
}

func ambientNeedsAWaypoint(w *World) {
	const namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}"
	w.Create(labelled(namespace, "istio.io/dataplane-mode: ambient") + "\n" + forTheMesh("web", ""))
	w.Refuses(w.Istio(), Hosts(10), router.ErrUnsupported, "waypoint")
	w.Create(forTheMesh("web", "gateways: [edge], "))
	w.Shift(w.Istio(), Hosts(10))
	w.Finalize(w.Istio())

	w.Create(labelled(namespace, "istio.io/dataplane-mode: ambient, istio.io/use-waypoint: waypoint") + "\n" + forTheMesh("web", ""))
	w.Shift(w.Istio(), Hosts(10))
	w.Create(labelled(service("web", "v1"), "istio.io/use-waypoint: none"))
	w.Refuses(w.Istio(), Hosts(20), router.ErrUnsupported, "waypoint")
	w.failRequests(http.MethodGet, "/api/v1/namespaces", http.StatusForbidden)
	w.Shift(w.Istio(), only("web"))
	w.Expect("v1=100")
}

func aHeadlessServiceIsRefused(w *World) {
	w.Create(strings.Replace(service("direct", ""), "spec: {", "spec: {clusterIP: None, ", 1) + forTheMesh("direct", ""))
	want := Subsets("v1", "v2", 10)
	want.Stable.Service, want.Canaries[0].Service = "direct", "direct"
	w.Refuses(w.Istio(), want, router.ErrUnsupported, "headless")
	w.Create(forTheMesh("direct", "gateways: [edge], "))
	w.Shift(w.Istio(), want)
}

func eachRevisionHasTheSubsets(w *World) {
	for _, revision := range []string{"blue", "green"} {
		w.Create(labelled(strings.Replace(dr("host: shared"), "name: web", "name: "+revision, 1), "istio.io/rev: "+revision))
	}
	w.Create(forTheMesh("shared", ""))
	w.Refuses(w.Istio(), Subsets("v1", "v2", 10), router.ErrUnsupported, "istio.io/rev")
	w.Create(labelled(forTheMesh("shared", ""), "istio.io/rev: green"))
	before := w.Snapshot()
	w.Shift(w.Istio(), Subsets("v1", "v2", 10))
	subsets := func(rule string) int { return len(jsontree.List(w.Get("DestinationRule", rule), "spec", "subsets")) }
	w.Check(subsets("green") == 2 && subsets("blue") == 0, "got\n%s", w.Snapshot())
	w.Restores(w.Istio(), before)
}

func aServiceEntryHasToExist(w *World) {
	w.Unwatch()
	plain(w, Meshes()[0], "web")
	want := router.Traffic{Stable: router.Backend{Service: "web"}, Canaries: []router.Canary{{Service: w.Namespace + ".partner.example", Kind: "ServiceEntry", Percent: 10}}}
	w.Try(w.Istio(), want, router.ReasonServiceMissing)
	w.Expect("v1=100")
	w.Create(serviceEntry("$NS.partner.example"))
	w.Shift(w.Istio(), want)
	w.Expect("none=10 v1=90")
}

func serviceEntry(host string) string {
	return "---\n{apiVersion: networking.istio.io/v1, kind: ServiceEntry, metadata: {name: " + host + ", namespace: $NS}, " +
		"spec: {hosts: [" + host + "], resolution: DNS, ports: [{number: 80, name: http, protocol: HTTP}]}}\n"
}

func aHostThatLeadsBackIsRefused(w *World) {
	w.Unwatch()
	for _, name := range []string{"v1", "v2"} {
		w.Create("{apiVersion: v1, kind: Service, metadata: {name: " + name + ", namespace: $NS}, spec: {type: ExternalName, externalName: knative-local-gateway.example}}")
	}
	w.Create(vs("http: [{route: [{destination: {host: v1}, headers: {request: {set: {Host: v1.example}}}}]}]"))
	want := router.Traffic{Stable: router.Backend{Service: "v1"}, Canaries: []router.Canary{{Service: "v2", Percent: 10}}}
	w.Refuses(w.Istio(), want, router.ErrUnsupported, "v1.example", "RequestHeaders")
	want.Canaries[0].RequestHeaders.Set = map[string]string{"Host": "v2.example"}
	w.Shift(w.Istio(), want)
}

func istioIsGivenFifteenSeconds(w *World) {
	plain(w, Meshes()[0], "shared")
	result, err := w.Istio(func(c *istio.Config) { c.Settings.Settle = 0 }).Apply(w.Context(), Subsets("v1", "v2", 10))
	w.Check(err == nil && result.RequeueAfter == 15*time.Second, "got %+v, %v", result, err)

	// Whoever looks on goes by the owner's own time.
	_, err = w.Istio(func(c *istio.Config) { c.Settings.Settle = time.Hour }).Apply(w.Context(), Subsets("v1", "old", 10))
	w.Must(err)
	w.Advance(time.Minute)
	claims, err := istio.Claims(w.Context(), w.Cluster, istio.Scope{}, router.ClaimQuery{Namespace: w.Namespace, Settings: router.Settings{Clock: w}})
	w.Check(err == nil && len(claims) == 1 && claims[0].Result.Reason == router.ReasonSettling, "got %+v, %v", claims, err)
}

func expiredCredentialsAreNoMissingRight(w *World, m Mesh) {
	plain(w, m, "web")
	w.failRequests(http.MethodGet, "/", http.StatusUnauthorized)
	w.Refuses(w.Router(m), Hosts(10), router.ErrRetry, "credentials")
}

// Before Kubernetes 1.30, discovery takes a request for each API group, and one whose own server is down answers 503.
func anAPIServiceThatIsDownHoldsNothingUp(w *World) {
	w.Create(gatewayRoute("HTTPRoute", "rules: [{name: all, "+toWeb+"}]"))
	var asked bool
	w.Fault = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if asked = asked || strings.HasPrefix(request.URL.Path, "/apis/metrics.acme.io"); strings.HasPrefix(request.URL.Path, "/apis/metrics.acme.io") {
			return &http.Response{StatusCode: http.StatusServiceUnavailable, Body: http.NoBody}, nil
		}
		if request.URL.Path != "/apis" {
			return send()
		}
		request.Header.Set("Accept", "application/json")
		response, err := send()
		w.Must(err)
		var reply kube.Tree
		w.Must(errors.Join(json.NewDecoder(response.Body).Decode(&reply), response.Body.Close()))
		reply["groups"] = append(jsontree.List(reply, "groups"), parse(w, "{name: metrics.acme.io, versions: [{version: v1}]}"))
		data, err := json.Marshal(reply)
		response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(data)), int64(len(data))
		return response, err
	}
	w.Shift(w.Gateway(), Hosts(0, toCanary()))
	w.Check(asked, "the group was never asked for")
}
