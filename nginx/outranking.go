package nginx

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/router/driver"
)

// Traefik turns each path into a rule, and tries the longest rule first. A canary's header test becomes a further rule:
// its path's, with the test appended. That can outrank a narrower path, whose requests it would then take past that one's login.

// checkOutranksNothing refuses such a test. shifted has the paths that have a canary, whose rules grow alike.
func (d dialect) checkOutranksNothing(ctx context.Context, view kube.View, canary driver.Companion[kube.Tree], shifted pathSet) error {
	test, ours := headerTestIn(jsontree.Strings(canary.Body, "metadata", "annotations")), rulesOf(canary.Body)
	if mayBeTraefik := d.Controller != IngressNginx; test.name == "" || !mayBeTraefik {
		return nil
	}
	appended := len(fmt.Sprintf("() && (HeaderRegexp(%q, %q))", test.name, test.value+test.pattern))
	rivalIn := func(ingress kube.Tree) (_ traefikRule, found bool) {
		if isCanary(ingress) || !mayShareController(ingress, canary.Body) {
			return traefikRule{}, false
		}
		isHome := jsontree.String(ingress, "metadata", "namespace") == canary.Ref.Namespace
		for _, theirs := range rulesOf(ingress) {
			isPassed := func(own traefikRule) bool {
				return theirs.length >= own.length && theirs.length <= own.length+appended && own.overlaps(theirs)
			}
			if hasCanary := isHome && shifted[theirs.digest()]; !hasCanary && slices.ContainsFunc(ours, isPassed) {
				return theirs, true
			}
		}
		return traefikRule{}, false
	}
	rivals, err := view.FindServing(ctx, kindIngress, fmt.Sprint("outranked by ", canary.Ref, appended, shifted), manifest.HostsOf(canary.Body), func(ingress kube.Tree) bool {
		_, found := rivalIn(ingress)
		return found
	})
	if len(rivals) == 0 {
		return err
	}
	rival, _ := rivalIn(rivals[0].Body)
	remedy := "shift by weight alone"
	if d.Controller == FromClass {
		remedy = "if ingress-nginx alone serves it, set Config.Controller to say so; or else " + remedy
	}
	return unsupported(rivals[0].Ref, "", "on Traefik, a canary's header or cookie test would take the requests of its path %s too; %s", rival.path, remedy)
}

// traefikRule is a path as Traefik routes by it.
type traefikRule struct {
	path
	// hosts has its aliases too. It is empty if it serves every host.
	hosts   []string
	isRegex bool
	length  int
}

func rulesOf(ingress kube.Tree) (rules []traefikRule) {
	annotations := jsontree.Strings(ingress, "metadata", "annotations")
	isRegex := annotations[annotationPrefix+"use-regex"] == "true" || annotations[annotationPrefix+"rewrite-target"] != ""
	for _, p := range pathsOf(ingress) {
		rule := traefikRule{path: p, isRegex: isRegex}
		if p.host != "" {
			rule.hosts = strings.Fields(p.host + " " + strings.ReplaceAll(annotations[annotationPrefix+"server-alias"], ",", " "))
		}
		rule.length = len(rule.text())
		rules = append(rules, rule)
	}
	return rules
}

func (r traefikRule) prefix() string { return strings.TrimSuffix(jsontree.String(r.item, "path"), "/") }

func (r traefikRule) isExact() bool { return jsontree.String(r.item, "pathType") == "Exact" }

func (r traefikRule) text() string {
	var tests []string
	for _, host := range r.hosts {
		tests = append(tests, fmt.Sprintf("Host(%q)", host))
	}
	if len(tests) > 1 {
		tests = []string{"(" + strings.Join(tests, " || ") + ")"}
	}
	switch written := jsontree.String(r.item, "path"); {
	case written == "":
	case r.isExact():
		tests = append(tests, fmt.Sprintf("Path(%q)", written))
	case r.isRegex:
		tests = append(tests, fmt.Sprintf("PathRegexp(%q)", "(?i)^"+written))
	case written == "/":
		tests = append(tests, `PathPrefix("/")`)
	default:
		tests = append(tests, fmt.Sprintf("(Path(%q) || PathPrefix(%q))", r.prefix(), r.prefix()+"/"))
	}
	return strings.Join(tests, " && ")
}

func (r traefikRule) overlaps(other traefikRule) bool {
	includes := func(outer, inner traefikRule) bool {
		return outer.isRegex || outer.prefix() == inner.prefix() || !outer.isExact() && strings.HasPrefix(inner.prefix(), outer.prefix()+"/")
	}
	return manifest.MayShareAHost(r.hosts, other.hosts) && (includes(r, other) || includes(other, r))
}
