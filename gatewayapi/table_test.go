package gatewayapi_test

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/router"
)

// steps are the words of the manual's table of gateways.
func steps() map[string]router.Traffic {
	edit := func(percent float64, change func(*router.Traffic, *router.Canary)) router.Traffic {
		want := scenario.Hosts(percent)
		change(&want, &want.Canaries[0])
		return want
	}
	mirror := func(percent float64) router.Traffic {
		return edit(0, func(_ *router.Traffic, c *router.Canary) { c.Mirror = &router.Mirror{Percent: percent} })
	}
	header := func(percent float64, name string) router.Traffic {
		return edit(percent, func(_ *router.Traffic, c *router.Canary) {
			c.RequestHeaders.Set = map[string]string{name: "beta.example"}
		})
	}
	one := map[string]router.StringMatch{"a": {Exact: "1"}}
	return map[string]router.Traffic{
		"10%": scenario.Hosts(10), "0.05%": scenario.Hosts(0.05), "header": scenario.Beta(0),
		"cookie": scenario.Hosts(0, router.Match{Cookies: one}), "query": scenario.Hosts(0, router.Match{Query: one}), "method": scenario.Hosts(0, router.Match{Method: "GET"}),
		"mirror": mirror(100), "mirror share": mirror(5), "edit": header(100, "track"), "split edit": header(10, "track"), "Host": header(100, "Host"), "split Host": header(10, "Host"),
		"sticky": edit(10, func(want *router.Traffic, _ *router.Canary) { want.Sticky = &router.Sticky{Cookie: "side"} }),
	}
}

func TestTheManualsTableOfGatewaysIsTrue(t *testing.T) {
	manual, err := os.ReadFile("../docs/gateway-api.md")
	if err != nil {
		t.Fatal(err)
	}
	rows := regexp.MustCompile("(?m)^\\| ([^|]+) \\| `([a-z0-9.-]+/[a-z-]+)` \\| ([^|]+) \\| (\\d+) s \\| (run|read) \\|$").FindAllStringSubmatch(string(manual), -1)
	code, err := os.ReadFile("recognise.go")
	if known := regexp.MustCompile(`return [A-Z]\w+\(\)\n`).FindAll(code, -1); err != nil || len(rows) != len(known) { // Full is not in the table, and the unknown one is.
		t.Fatalf("the table has %d rows, and the code knows %d gateways: %v", len(rows), len(known), err)
	}
	for _, row := range rows {
		w := scenario.NewWorld(t, scenario.InMemory(), "shop")
		w.Create(`{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: edge}, spec: {controllerName: ` + row[2] + `}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: edge, namespace: shop}, spec: {gatewayClassName: edge}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: web, namespace: shop}, spec: {parentRefs: [{name: edge}], rules: [{backendRefs: [{name: web, port: 80}]}]}}`)
		var refused []string
		var settle time.Duration
		for name, want := range steps() {
			report, err := router.Preflight(t.Context(), w.Gateway(func(c *gatewayapi.Config) { c.Settings.Settle = 0 }), want)
			w.Must(err)
			if settle = report.Routes[0].Settle; report.Refusal != nil {
				refused = append(refused, name)
			}
		}
		slices.Sort(refused)
		got := fmt.Sprint(cmp.Or(strings.Join(refused, ", "), "none"), " | ", settle.Seconds())
		if want := row[3] + " | " + row[4]; got != want {
			t.Errorf("%s: the manual says %s, and the code %s", row[1], want, got)
		}
	}
}
