package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"
	"sigs.k8s.io/yaml"

	"github.com/trafficshift/trafficshift/keeper"
	"github.com/trafficshift/trafficshift/router"
)

const (
	name = "trafficshift/router"

	bySubset  = "trafficRouting: {plugins: {trafficshift/router: {service: web, routes: [{kind: VirtualService, name: web}]}}}"
	onGateway = "trafficRouting: {plugins: {trafficshift/router: {routes: [{kind: HTTPRoute, name: web}]}}}"
	byService = "stableService: web, canaryService: next, " + onGateway
	pingPong  = "pingPong: {pingService: ping, pongService: pong}, " + onGateway

	releasing = "stableRS: old, currentPodHash: new"
	promoted  = "stableRS: new, currentPodHash: new"
)

func rolloutWith(canary, status string) *v1alpha1.Rollout {
	rollout := &v1alpha1.Rollout{}
	if err := yaml.UnmarshalStrict(fmt.Appendf(nil, "{spec: {strategy: {canary: {%s}}}, status: {%s}}", canary, status), rollout); err != nil {
		panic(err)
	}
	return rollout
}

func weight(weight int32) demand { return demand{stableHash: "old", canaryHash: "new", weight: weight} }

// describe spells the Traffic for a demand, or the error.
func describe(rollout *v1alpha1.Rollout, d demand) string {
	s, err := readSettings(rollout, name)
	var want router.Traffic
	if err == nil {
		want, err = trafficOf(rollout, s, d)
	}
	if err != nil {
		return err.Error()
	}
	text := want.Stable.String()
	for _, c := range want.Canaries {
		text += fmt.Sprintf(" %s=%v", c.Backend(), c.Percent)
		if routes, _ := json.Marshal(router.Canary{Match: c.Match, Mirror: c.Mirror}); len(c.Match) > 0 || c.Mirror != nil {
			text += " " + strings.NewReplacer(`"service":"",`, "", `"`, "").Replace(string(routes))
		}
	}
	return strings.ReplaceAll(text, hashLabel+"=", "")
}

func TestADemandBecomesATraffic(t *testing.T) {
	outOf := func(total int) string {
		return strings.Replace(byService, "plugins:", fmt.Sprintf("maxTrafficWeight: %d, plugins:", total), 1)
	}
	withExperiments := weight(10)
	withExperiments.experiments = []v1alpha1.WeightDestination{{ServiceName: "trial", PodTemplateHash: "x", Weight: 5}, {Weight: 5}}
	for _, test := range []struct {
		canary, status string
		demand         demand
		want           string
	}{
		{byService, releasing, weight(10), "web next=10"},
		{byService, promoted, demand{stableHash: "new", canaryHash: "new"}, "web next=0"},
		{byService, releasing, withExperiments, "web next=10 trial=5"},
		{bySubset, releasing, weight(10), "web{old} web{new}=10"},
		{bySubset, promoted, demand{stableHash: "new", canaryHash: "new"}, "web{new}"},
		{bySubset, releasing, demand{stableHash: "old"}, "web{old}"},
		{bySubset, releasing, withExperiments, "web{old} web{new}=10 web{x}=5"},
		{bySubset + ", steps: [{pause: {}}]", releasing, demand{stableHash: "x", experiments: withExperiments.experiments},
			"invalid: spec.strategy.canary.steps[0].experiment.templates: a template leads to web{" + hashLabel +
				"=x}, as another backend does; give each a label of its own in metadata.labels"},
		{pingPong, releasing, weight(10), "pong ping=10"},
		{pingPong, releasing + ", canary: {stablePingPong: ping}", weight(10), "ping pong=10"},
		{pingPong + ", stableService: web, canaryService: next", releasing, weight(10), "web next=10"},
		{outOf(10000), releasing, weight(1), "web next=0.01"},
		{outOf(1000), releasing, weight(1000), "web next=100"},
		{outOf(3), releasing, weight(2), "web next=66.66"},
		{outOf(3) + ", steps: [{setWeight: 2}]", releasing + ", abort: true", weight(2), "web next=66.66"},
		{outOf(100000) + ", steps: [{setWeight: 10}, {setWeight: 1}]", releasing, weight(1),
			"invalid: spec.strategy.canary.steps[1].setWeight: 1 of 100000 is not a whole number of hundredths of a percent"},
	} {
		if got := describe(rolloutWith(test.canary, test.status), test.demand); got != test.want {
			t.Errorf("%s with %+v:\n got %s\nwant %s", test.canary, test.demand, got, test.want)
		}
	}
}

func TestStepsAreReplayed(t *testing.T) {
	const (
		beta    = "{setHeaderRoute: {name: a, match: [{headerName: beta, headerValue: {exact: one}}]}}"
		staff   = "{setHeaderRoute: {name: b, match: [{headerName: staff, headerValue: {prefix: x}}, {headerName: id, headerValue: {regex: z}}]}}"
		noBeta  = "{setHeaderRoute: {name: a}}"
		gets    = "{setMirrorRoute: {name: m, percentage: 20, match: [{method: {exact: GET}, path: {prefix: /a}}]}}"
		hasBeta = " {match:[{headers:{beta:{exact:one}}}]}"
		hasBoth = " {match:[{headers:{beta:{exact:one}}},{headers:{staff:{prefix:x}}},{headers:{id:{regex:z}}}]}"
	)
	mirror := func(fields string) string { return "{setMirrorRoute: {name: other, " + fields + "}}" }
	for _, test := range []struct{ steps, status, want string }{
		{"{pause: {}}, " + beta, releasing, ""},
		{beta + ", " + staff, releasing, hasBeta},
		{beta + ", {pause: {}}, " + staff, releasing + ", currentStepIndex: 1", hasBeta},
		{beta + ", " + staff, releasing + ", currentStepIndex: 1", hasBoth},
		{beta + ", " + staff, releasing + ", currentStepIndex: 2", ""},
		{beta + ", " + noBeta, releasing + ", currentStepIndex: 1", ""},
		{beta + ", " + noBeta + ", " + beta, releasing + ", currentStepIndex: 2", hasBeta},
		{beta, releasing + ", abort: true", ""},
		{beta, releasing + ", promoteFull: true", ""},
		{beta, promoted, ""},
		{gets, releasing, " {mirror:{percent:20,match:[{path:{prefix:/a},method:GET}]}}"},
		{gets + ", {setMirrorRoute: {name: m}}", releasing + ", currentStepIndex: 1", ""},
		{mirror("match: [{}]"), releasing, " {mirror:{percent:100}}"},
		{mirror("percentage: 0, match: [{}]"), releasing, ""},
		{gets + ", " + mirror("percentage: 20, match: [{}]"), releasing + ", currentStepIndex: 1", " {mirror:{percent:20}}"},
		{mirror("percentage: 20, match: [{}]") + ", " + gets, releasing + ", currentStepIndex: 1", " {mirror:{percent:20}}"},
		{gets + ", " + mirror("match: [{}]"), releasing + ", currentStepIndex: 1", "steps[1].setMirrorRoute.percentage: "},
		{mirror("match: [{method: {prefix: G}}]"), releasing, "steps[0].setMirrorRoute.match[0].method: "},
		{"{setHeaderRoute: {name: a, match: [{headerName: b}]}}", releasing, "steps[0].setHeaderRoute.match[0].headerValue: "},
	} {
		got := describe(rolloutWith(byService+", steps: ["+test.steps+"]", test.status), weight(0))
		isRefusal := strings.HasPrefix(test.want, "steps") && strings.Contains(got, test.want)
		if !isRefusal && got != "web next=0"+test.want {
			t.Errorf("%s at %s:\n got %s\nwant %s", test.steps, test.status, got, test.want)
		}
	}
	if got := describe(rolloutWith(byService+", steps: ["+beta+"]", releasing), demand{withoutRoutes: true}); got != "web next=0" {
		t.Errorf("after RemoveManagedRoutes: %s", got)
	}
}

func TestAWrongSettingIsNamed(t *testing.T) {
	const ours = "spec.strategy.canary.trafficRouting.plugins[trafficshift/router]"
	for canary, want := range map[string]string{
		"": ours + ": it is missing",
		strings.Replace(byService, "routes:", "route:", 1):             ours + ".route: there is no such field",
		strings.Replace(byService, "HTTPRoute", "Route", 1):            ours + ".routes[0].kind:",
		strings.Replace(byService, "routes:", "settle: 5, routes:", 1): ours + ".settle: it must be a string",
		strings.Replace(bySubset, "VirtualService", "Ingress", 1):      ours + ".routes[0].kind: only a VirtualService",
		"trafficRouting: {plugins: {trafficshift/router: web}}":        ours + ": invalid: it must be a mapping",
		bySubset + ", canaryService: next":                             ours + ".service:",
		onGateway:                                                      "spec.strategy.canary.stableService:",
		onGateway + ", stableService: web":                             "spec.strategy.canary.canaryService:",
	} {
		if got := describe(rolloutWith(canary, releasing), weight(0)); !strings.Contains(got, want) {
			t.Errorf("%s:\n got %s\nwant %s", canary, got, want)
		}
	}
}

func TestArgoIsHeldOnlyWhereItWouldLoseRequests(t *testing.T) {
	const (
		header     = ", steps: [{setHeaderRoute: {name: a, match: [{headerName: b, headerValue: {exact: c}}]}}, {pause: {}}]"
		superseded = releasing + ", canary: {weights: {stable: {podTemplateHash: old}, canary: {podTemplateHash: between}}}"
	)
	draining, diverted := router.Result{Reason: router.ReasonDraining}, router.Result{Settled: true, Reason: router.ReasonDiverted}
	noPods := func(service string) router.Result {
		return router.Result{Reason: router.ReasonNotReady, Backend: router.Backend{Service: service}}
	}
	for why, test := range map[string]struct {
		canary, status string
		result         router.Result
		withoutRoutes  bool
		holds          bool
	}{
		"an ordinary step":                  {byService, releasing, draining, false, false},
		"a header step":                     {byService + header, releasing, noPods("next"), false, true},
		"a header step that Argo has unset": {byService + header, releasing, noPods("next"), true, false},
		"a header step, diverted":           {byService + header, releasing, diverted, false, false},
		"the step after a header step":      {byService + header, releasing + ", currentStepIndex: 1", draining, false, false},
		"a promotion":                       {bySubset, promoted, draining, true, false},
		"a promotion with a short delay":    {bySubset + ", scaleDownDelaySeconds: 14", promoted, draining, true, true},
		"a promotion that settles slowly":   {strings.Replace(bySubset, "routes:", "settle: 11s, routes:", 1), promoted, draining, true, true},
		"a promotion to unseen pods":        {byService + ", scaleDownDelaySeconds: 0", promoted, noPods("web"), true, true},
		"an abort":                          {bySubset, releasing + ", abort: true", draining, true, false},
		"an abort with a short delay":       {bySubset + ", abortScaleDownDelaySeconds: 1", releasing + ", abort: true", draining, true, true},
		"an abort that keeps its pods":      {bySubset + ", abortScaleDownDelaySeconds: 0", releasing + ", abort: true", draining, true, false},
		"dynamic scaling":                   {byService + ", dynamicStableScale: true", releasing, draining, false, true},
		"dynamic scaling, with no canary":   {byService + ", dynamicStableScale: true", releasing, noPods("next"), false, false},
		"dynamic scaling, with no stable":   {byService + ", dynamicStableScale: true", releasing, noPods("web"), false, false},
		"a superseded subset":               {bySubset, superseded, draining, true, true},
		"a superseded Service":              {byService, superseded, draining, true, false},
	} {
		rollout, d := rolloutWith(test.canary, test.status), weight(10)
		if d.withoutRoutes = test.withoutRoutes; isPromoted(rollout) {
			d.weight = 0
		}
		s, err := readSettings(rollout, name)
		if err != nil {
			t.Fatal(err)
		}
		g := &goal{keeper.Goal{Traffic: router.Traffic{Stable: router.Backend{Service: "web"}}}, s}
		if reason := holdReason(rollout, g, d, test.result, time.Second); (reason != "") != test.holds {
			t.Errorf("%s: the reason is %q", why, reason)
		}
		if reason := holdReason(rollout, g, d, test.result, time.Hour); strings.HasPrefix(reason, "the route") {
			t.Errorf("%s: after an hour, the reason is %q", why, reason)
		}
		rollout.Spec.Replicas = new(int32)
		if reason := holdReason(rollout, g, d, noPods("web"), 0); reason != "" {
			t.Errorf("%s: with no replicas, the reason is %q", why, reason)
		}
	}
}

// A step of 25 on Istio subsets, after a header step.
func Example() {
	steps := ", steps: [{setHeaderRoute: {name: beta, match: [{headerName: x-beta, headerValue: {exact: always}}]}}, {setWeight: 25}]"
	fmt.Println(describe(rolloutWith(bySubset+steps, releasing+", currentStepIndex: 1"), weight(25)))
	// Output: web{old} web{new}=25 {match:[{headers:{x-beta:{exact:always}}}]}
}
