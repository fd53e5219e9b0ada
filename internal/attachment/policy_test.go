package attachment

import (
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router"
)

func policies(t *testing.T, specs ...string) (all []Policy) {
	t.Helper()
	for _, spec := range specs {
		var body jsontree.Tree
		if err := yaml.Unmarshal([]byte("spec: {"+spec+"}"), &body); err != nil {
			t.Fatal(err)
		}
		all = append(all, Policy{diff.Ref{Kind: "LoginPolicy", Namespace: "shop", Name: "login"}, body})
	}
	return all
}

func TestWhichPoliciesRefuseACopy(t *testing.T) {
	const rule = "{kind: HTTPRoute, name: web, sectionName: members}"
	for spec, refused := range map[string]bool{
		"targetRefs: [" + rule + "]":                                                    true,
		"targetRef: " + rule:                                                            true,
		"targetRefs: [" + rule + ", {kind: HTTPRoute, name: web}]":                      true,
		"targetRefs: [" + rule + ", {kind: HTTPRoute, name: web, sectionName: copy}]":   false,
		"targetRef: {kind: HTTPRoute, name: web}":                                       false,
		"targetRef: {kind: HTTPRoute, name: web, sectionName: guests}":                  false,
		"targetRef: {kind: GRPCRoute, name: web, sectionName: members}":                 false,
		"targetRef: {kind: HTTPRoute, name: web, namespace: far, sectionName: members}": false,
	} {
		route := diff.Ref{Kind: "HTTPRoute", Namespace: "shop", Name: "web"}
		if err := CheckRule(policies(t, spec), route, "members", []string{"copy"}, nil); (err != nil) != refused {
			t.Errorf("%s: got %v", spec, err)
		}
	}
}

func TestWhichPoliciesRefuseAClone(t *testing.T) {
	const source, clone = "targetRef: {kind: Service, name: web", "targetRef: {kind: Service, name: clone"
	for _, tc := range []struct {
		specs   []string
		refused bool
	}{
		{[]string{source + "}"}, true},
		{[]string{source + "}", clone + "}"}, false},
		{[]string{source + ", sectionName: https}", clone + "}"}, false},
		{[]string{source + "}", clone + ", sectionName: https}"}, true},
		{[]string{clone + "}"}, false},
	} {
		if err := CheckClone(policies(t, tc.specs...), "shop", router.Backend{Service: "clone", CloneOf: "web"}, nil); (err != nil) != tc.refused {
			t.Errorf("%v: got %v", tc.specs, err)
		}
	}
}
