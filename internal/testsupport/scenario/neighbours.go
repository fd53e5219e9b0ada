package scenario

import (
	"fmt"
	"strings"

	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router"
)

// In these scenarios another team's route is on our hostname.

func gatewayNeighbourScenarios() []func(*World) {
	return []func(*World){anotherRoutesRequestsStayItsOwn, aLateNeighbourGetsItsRequestsBack}
}

func istioNeighbourScenarios() []func(*World) { return []func(*World){aWildcardNeighbourKeepsItsPath} }

// onHostname spells an HTTPRoute with one rule. The hostname is the namespace's own, since routes of all namespaces are compared.
func onHostname(name, hostname, match, service string) string {
	return fmt.Sprintf("---\n{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: %s, namespace: $NS}, spec: {"+
		"parentRefs: [{name: edge}], hostnames: ['%s.$NS.example'], rules: [{matches: [%s], backendRefs: [{name: %s, port: 80}]}]}}\n", name, hostname, match, service)
}

const (
	anyPath  = "{path: {value: /}}"
	byQuery  = "{queryParams: [{name: tenant, value: b}]}"
	byHeader = "{headers: [{name: x-tenant, value: b}]}"
)

func withoutStatus(w *World) router.Router {
	return w.Gateway(func(c *gatewayapi.Config) { c.Status = gatewayapi.StatusIgnored })
}

func anotherRoutesRequestsStayItsOwn(w *World) {
	w.Create(onHostname("web", "shop", anyPath, "web"))
	for _, theirs := range []string{onHostname("zone", "shop", byQuery, "legacy"), onHostname("zone", "shop", byHeader, "legacy"), onHostname("zone", "*", byQuery, "legacy")} {
		w.Create(theirs)
		w.Refuses(withoutStatus(w), Hosts(0, toCanary()), router.ErrUnsupported, "zone")
		w.Shift(withoutStatus(w), editing(100))
	}
	for _, theirs := range []string{onHostname("zone", "shop", "{path: {value: /api}}", "legacy"), onHostname("zone", "blog", byQuery, "legacy")} {
		w.Create(theirs)
		w.Shift(withoutStatus(w), Hosts(0, toCanary()))
		w.Expect("v2=100", marked("/"))
	}
}

func aLateNeighbourGetsItsRequestsBack(w *World) {
	w.Create(onHostname("web", "shop", anyPath, "web"))
	w.Shift(withoutStatus(w), Hosts(10, toCanary()))
	w.Create(onHostname("zone", "shop", byQuery, "legacy"))
	w.fails(withoutStatus(w), Hosts(10, toCanary()), router.ErrUnsupported)
	w.Check(len(jsontree.List(w.Get("HTTPRoute", "web"), "spec", "rules")) == 1, "the copy is left:\n%s", w.Snapshot())
	w.Expect("v1=90 v2=10", marked("/"))
}

func aWildcardNeighbourKeepsItsPath(w *World) {
	gateway := func(host string) string {
		return "{apiVersion: networking.istio.io/v1, kind: Gateway, metadata: {name: gw, namespace: $NS}, " +
			"spec: {servers: [{hosts: ['" + host + "'], port: {number: 80, name: http, protocol: HTTP}}]}}"
	}
	w.Create(virtualService("web", onGateway+"http: [{"+fullWeb+"}]"))
	api := "http: [{match: [{uri: {prefix: /api}}], " + fullLegacy + "}]"
	w.Create(virtualService("zone", strings.Replace(onGateway, "shop.example", "'*.example'", 1)+api))

	// On a server for the wildcard, each host has routes of its own.
	w.Create(gateway("*.example"))
	w.Shift(w.Istio(), Hosts(0, toCanary()))
	expectThroughGateway(w, "v2=100", marked("/api"))

	w.Create(gateway("shop.example"))
	w.Shift(w.Istio(), Hosts(0, toCanary()))
	w.Create(virtualService("zone", onGateway+api)) // The simulator narrows no host, so it is given what Istio makes of that.
	expectThroughGateway(w, "old=100", marked("/api"))
	expectThroughGateway(w, "v2=100", marked("/shop"))
}
