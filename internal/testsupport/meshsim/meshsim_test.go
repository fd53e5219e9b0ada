package meshsim_test

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
)

type values = map[string]string

// object builds an object in namespace shop from the members of its spec.
func object(kind, spec string) map[string]any {
	var out map[string]any
	text := fmt.Sprintf(`{"kind":%q,"metadata":{"namespace":"shop"},"spec":{%s}}`, kind, spec)
	if err := json.Unmarshal([]byte(text), &out); err != nil {
		panic(err)
	}
	return out
}

func shares(o meshsim.Outcome) string {
	var out []string
	for _, d := range o.Destinations {
		out = append(out, fmt.Sprintf("%s/%s=%g", d.Namespace, d.Service, d.Percent))
	}
	for _, d := range o.Mirrors {
		out = append(out, fmt.Sprintf("%s/%s~%g", d.Namespace, d.Service, d.Percent))
	}
	return strings.Join(out, " ")
}

func ExampleIstio() {
	vs := object("VirtualService", `"http":[{"route":[
		{"destination":{"host":"web","subset":"stable"},"weight":90},
		{"destination":{"host":"web","subset":"canary"},"weight":10}]}]`)
	dr := object("DestinationRule", `"host":"web","subsets":[{"name":"stable","labels":{"version":"v1"}}]`)

	for _, d := range meshsim.Istio(vs, []map[string]any{dr}, meshsim.Request{}).Destinations {
		fmt.Println(d.Percent, d.Subset, d.Labels, "missing:", d.MissingSubset)
	}
	// Output:
	// 90 stable map[version:v1] missing: false
	// 10 canary map[] missing: true
}
