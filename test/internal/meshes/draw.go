// Package meshes draws Istio meshes at random, shifts each, and checks what every proxy then does.
// The proxies are played by meshsim, or by what istiod gives them.
package meshes

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/router"
)

// The namespaces that all meshes share, and the ports that proxies listen on.
const (
	Root        = "istio-system"
	Client      = "client"
	Edge        = "edge"
	SidecarPort = 80
	GatewayPort = 8081
)

// Gateways is the manifest of the two gateways that all meshes share.
const Gateways = `
{apiVersion: networking.istio.io/v1, kind: Gateway, metadata: {name: gw, namespace: istio-system},
  spec: {selector: {gateway: istio-system}, servers: [{port: {number: 8081, name: http, protocol: HTTP}, hosts: ["*"]}]}}
---
{apiVersion: networking.istio.io/v1, kind: Gateway, metadata: {name: gw, namespace: edge},
  spec: {selector: {gateway: edge}, servers: [{port: {number: 8081, name: http, protocol: HTTP}, hosts: ["*"]}]}}`

// Mesh is one application. Its ID is its namespace, and begins the names of its Istio objects. The
// Services of all meshes have the same names, so that generated objects would collide if they could.
type Mesh struct {
	ID string
	// Manifests creates its objects, oldest first.
	Manifests string
	// Ports has those of each Service, by host.
	Ports map[string][]int
	Want  router.Traffic

	random *rand.Rand
	count  int
}

func (m *Mesh) pick(options ...string) string { return options[m.random.IntN(len(options))] }

func (m *Mesh) chance(oneIn int) bool { return m.random.IntN(oneIn) == 0 }

func (m *Mesh) host(service string) string { return service + "." + m.ID + ".svc.cluster.local" }

// add must be called in the order of the names, which decides between objects of the same second.
func (m *Mesh) add(kind, namespace, name, spec string) {
	version := "v1"
	if kind != "Service" {
		version, name = "networking.istio.io/v1", m.ID+name
	}
	m.Manifests += fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: %s, namespace: %s}, spec: {%s}}\n", version, kind, name, namespace, spec)
}

// Shifted is the name of the VirtualService that leads to stable.
func (m *Mesh) Shifted() string { return m.ID + "-m" }

// Draw returns the mesh of a number.
func Draw(number int) *Mesh {
	m := &Mesh{ID: fmt.Sprint("m", number), Ports: map[string][]int{}, random: rand.New(rand.NewPCG(uint64(number), 1))}
	ports := map[string][]int{"web": {80}, "web-next": {80, 90}, "api": {80}}
	destination := m.host("web")
	if m.chance(3) {
		ports["web"], destination = []int{80, 90}, destination+", port: {number: "+m.pick("80", "90")+"}"
	}
	for _, service := range []string{"web", "web-next", "api"} {
		var list []string
		for _, port := range ports[service] {
			list = append(list, fmt.Sprintf("{name: http-%d, port: %[1]d}", port))
		}
		m.Ports[m.host(service)] = ports[service]
		m.add("Service", m.ID, service, "selector: {app: "+service+"}, ports: ["+strings.Join(list, ", ")+"]")
	}
	m.Ports[m.host("web-clone")] = ports["web"]
	for range m.random.IntN(4) {
		m.drawRule()
	}
	m.drawRoutes(destination)
	m.drawTraffic()
	return m
}

// drawRule gives each rule a server name of its own, which shows in the clusters that it applies to.
func (m *Mesh) drawRule() {
	m.count++
	name, namespace := fmt.Sprint("-rule", m.count), m.pick(m.ID, m.ID, Client, Root)
	spec := fmt.Sprintf("host: %q", m.pick(m.host("web"), m.host("web"), "*."+m.ID+".svc.cluster.local"))
	if !m.chance(5) {
		spec += ", trafficPolicy: {tls: {mode: SIMPLE, sni: " + m.ID + name + "}}"
	}
	if m.chance(3) {
		spec += ", subsets: [{name: v1, labels: {version: v1}}]"
	}
	spec += m.pick("", "", ", exportTo: [.]", ", exportTo: ['*']", ", exportTo: ["+Client+"]", ", exportTo: [., "+Edge+"]", ", workloadSelector: {matchLabels: {team: a}}")
	m.add("DestinationRule", namespace, name, spec)
}

func (m *Mesh) drawRoutes(destination string) {
	gateways := m.pick("mesh", Root+"/gw", "mesh, "+Root+"/gw", "mesh, "+Edge+"/gw", Root+"/gw, "+Edge+"/gw")
	m.drawNeighbour("-a")
	extras := func() string {
		return m.pick("", "", ", headers: {request: {set: {x-track: route}}}", ", headers: {request: {add: {x-track: route}}}",
			", headers: {response: {set: {set-cookie: route=1}}}") + m.pick("", "", "", ", mirror: {host: "+m.host("api")+"}")
	}
	own := "{name: main" + extras() + ", route: [{destination: {host: " + destination + "}}]}"
	if m.chance(3) {
		own = "{name: other, match: [{uri: {prefix: /shop/cart}}], route: [{destination: {host: " + m.host("api") + "}}]}, " + own
	}
	head := fmt.Sprintf("hosts: [%s.example, %s], gateways: [%s]%s, ", m.ID, m.host("web"), gateways, m.pick("", "", "", ", exportTo: [., "+Root+", "+Client+"]"))
	if m.chance(3) {
		match := m.pick("", ", match: [{uri: {prefix: /shop}}]", ", match: [{uri: {prefix: /shop}, ignoreUriCase: true}]", ", match: [{uri: {prefix: /shop}}, {uri: {prefix: /api}}]")
		m.add("VirtualService", m.ID, "-l", head+"http: [{name: root"+match+extras()+", delegate: {name: "+m.Shifted()+"}}]")
		head = ""
	}
	m.add("VirtualService", m.ID, "-m", head+"http: ["+own+"]")
	m.drawNeighbour("-z")
}

func (m *Mesh) drawNeighbour(name string) {
	if m.chance(2) {
		return
	}
	match := m.pick("{uri: {prefix: /api}}", "{uri: {prefix: /api}}", "{uri: {exact: /api}}", "{uri: {regex: '/a.*s'}}", "{uri: {prefix: /api}, method: {exact: POST}}", "{uri: {prefix: /}}")
	m.add("VirtualService", m.ID, name, fmt.Sprintf("hosts: [%s.example], gateways: [%s/gw], http: [{name: neighbour, match: [%s], route: [{destination: {host: %s}}]}]",
		m.ID, m.pick(Root, Root, Edge), match, m.host("api")))
}

func (m *Mesh) drawTraffic() {
	web, version := "web", func(v string) map[string]string { return map[string]string{"version": v} }
	m.Want.Stable = router.Backend{Service: web, Revision: version("v1")}
	canary := router.Canary{Service: web, Revision: version("v2"), Percent: float64(10 * m.random.IntN(4))}
	switch m.pick("subsets", "subsets", "clone", "hosts") {
	case "clone":
		m.Want.Stable.Pin, canary.Service, canary.CloneOf = true, web+"-clone", web
	case "hosts":
		m.Want.Stable.Revision, canary.Service, canary.Revision = nil, web+"-next", nil
	}
	header := map[string]router.StringMatch{"x-group": {Exact: "beta"}}
	canary.Match = [][]router.Match{nil, nil, {{Headers: header}}, {{Headers: header}}, {{Method: "POST"}}, {{Path: &router.StringMatch{Prefix: "/shop/new"}}}}[m.random.IntN(6)]
	if m.chance(3) {
		canary.Mirror = &router.Mirror{Percent: 5}
	}
	canary.RequestHeaders = []router.HeaderEdits{{}, {}, {Set: map[string]string{"x-track": "10%"}}, {Remove: []string{"x-track"}}}[m.random.IntN(4)]
	if m.chance(4) {
		m.Want.Sticky = &router.Sticky{Cookie: "side"}
	}
	m.Want.Canaries = []router.Canary{canary}
}

// Proxies returns sidecars and gateways in every namespace that matters, and in one that does not.
func (m *Mesh) Proxies() []meshsim.Proxy {
	var proxies []meshsim.Proxy
	for _, namespace := range []string{m.ID, Client, "elsewhere"} {
		proxies = append(proxies, meshsim.Proxy{Namespace: namespace, Gateway: "mesh"},
			meshsim.Proxy{Namespace: namespace, Gateway: "mesh", Labels: map[string]string{"team": "a"}})
	}
	for _, namespace := range []string{Root, Edge} {
		proxies = append(proxies, meshsim.Proxy{Namespace: namespace, Gateway: namespace + "/gw", Labels: map[string]string{"gateway": namespace}})
	}
	return proxies
}
