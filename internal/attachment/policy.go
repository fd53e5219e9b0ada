// Package attachment finds what attaches to a route or a Service by name, and would therefore not
// apply to a copy or a clone. It makes no request of its own.
package attachment

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router"
)

// Ignored is router.Settings.IgnorePolicies.
type Ignored []string

// Has reports whether no policy of a kind is to be looked for.
func (ignored Ignored) Has(kind schema.GroupKind) bool {
	return ignored.All() || slices.Contains(ignored, kind.String())
}

// All reports whether no policy is to be looked for.
func (ignored Ignored) All() bool { return slices.Contains(ignored, "*") }

// Refusal returns the error for a policy that something would escape, or nil if the caller allows that.
func (ignored Ignored) Refusal(policy Policy, format string, args ...any) error {
	name := policy.Ref.Kind + "/" + policy.Ref.Name
	if slices.Contains(ignored, name) {
		return nil
	}
	return &router.Error{Kind: router.ErrUnsupported, Object: policy.Ref,
		Message: fmt.Sprintf(format, args...) + fmt.Sprintf("; to go on without it, add %q to Settings.IgnorePolicies", name)}
}

// Policy is an object that may attach to another.
type Policy struct {
	Ref  diff.Ref
	Body jsontree.Tree
}

// TargetFields are those of a spec by which a policy says what it attaches to.
func TargetFields() []string { return []string{"targetRef", "targetRefs", "targetReference"} }

// targets returns a policy's references. Kuma's have more under "to", for the requests that go to a Service.
func (p Policy) targets() (refs []any) {
	spec := jsontree.Map(p.Body, "spec")
	for _, field := range TargetFields() {
		refs = append(append(refs, spec[field]), jsontree.List(spec, field)...)
	}
	for _, to := range jsontree.List(spec, "to") {
		refs = append(refs, jsontree.Get(to, "targetRef"))
	}
	return refs
}

// sections returns the sectionName of each of the policy's references to an object. It is "" for
// a reference to all of the object.
func (p Policy) sections(object diff.Ref) (sections []string) {
	for _, ref := range p.targets() {
		if p.names(ref, object) {
			sections = append(sections, jsontree.String(ref, "sectionName"))
		}
	}
	return sections
}

// AttachesTo reports whether a policy names an object, or a part of it.
func (p Policy) AttachesTo(object diff.Ref) bool { return len(p.sections(object)) > 0 }

func (p Policy) names(ref any, object diff.Ref) bool {
	kind, name := cmp.Or(jsontree.String(ref, "kind"), "Service"), jsontree.String(ref, "name")
	namespace := cmp.Or(jsontree.String(ref, "namespace"), p.Ref.Namespace)
	if strings.HasPrefix(kind, "MeshService") && object.Kind == "Service" {
		labels := jsontree.Strings(ref, "labels")
		byLabels := labels["kuma.io/display-name"] == object.Name && cmp.Or(labels["k8s.kuma.io/namespace"], object.Namespace) == object.Namespace
		return byLabels || name == object.Name && namespace == object.Namespace || strings.HasPrefix(name, object.Name+"_"+object.Namespace+"_svc")
	}
	isOtherService := kind == "Service" && !slices.Contains([]string{"", "core"}, jsontree.String(ref, "group"))
	return diff.Ref{Kind: kind, Namespace: namespace, Name: name} == object && !isOtherService
}

// covered reports whether some policy of a kind applies to a section of an object.
func covered(policies []Policy, kind string, object diff.Ref, sections ...string) bool {
	return slices.ContainsFunc(policies, func(p Policy) bool {
		return p.Ref.Kind == kind && slices.ContainsFunc(p.sections(object), func(section string) bool { return slices.Contains(sections, section) })
	})
}

// CheckRule refuses to copy a named rule that a policy singles out. A policy for the whole route does
// not make up for that, since the one for the rule overrides it.
func CheckRule(policies []Policy, object diff.Ref, rule string, copies []string, ignored Ignored) error {
	for _, p := range policies {
		if rule == "" || !slices.Contains(p.sections(object), rule) {
			continue
		}
		if slices.ContainsFunc(copies, func(name string) bool { return !slices.Contains(p.sections(object), name) }) {
			const text = "it applies to rule %q of %s, and a match would move requests to rules that it does not name: %s"
			if err := ignored.Refusal(p, text, rule, object, strings.Join(copies, ", ")); err != nil {
				return err
			}
		}
	}
	return nil
}

// CheckClone refuses to clone a Service that has a policy, unless the clone has one of the same kind.
func CheckClone(policies []Policy, namespace string, clone router.Backend, ignored Ignored) error {
	service := func(name string) diff.Ref { return diff.Ref{Kind: "Service", Namespace: namespace, Name: name} }
	for _, p := range policies {
		for _, port := range p.sections(service(clone.CloneOf)) {
			if covered(policies, p.Ref.Kind, service(clone.Service), port, "") {
				continue
			}
			if err := ignored.Refusal(p, "it applies to Service %s and not to its clone; add Service %s to its targets", clone.CloneOf, clone.Service); err != nil {
				return err
			}
		}
	}
	return nil
}

// CheckEnvoyPatches refuses to add a rule to a route whose rules an EnvoyPatchPolicy knows by their place. Envoy Gateway
// names each of Envoy's routes and clusters after that, and a patch may also count the routes of a virtual host.
func CheckEnvoyPatches(policies []Policy, object diff.Ref, route jsontree.Tree, ignored Ignored) error {
	byName := strings.ToLower(object.Kind) + "/" + object.Namespace + "/" + object.Name + "/rule/"
	countsRoutes := regexp.MustCompile(`routes[/\[][0-9]`)
	for _, p := range policies {
		isOnItsGateway := jsontree.String(p.Body, "spec", "targetRef", "kind") == "GatewayClass" ||
			slices.ContainsFunc(jsontree.List(route, "spec", "parentRefs"), func(parent any) bool {
				gateway := diff.Ref{Kind: "Gateway", Namespace: cmp.Or(jsontree.String(parent, "namespace"), object.Namespace), Name: jsontree.String(parent, "name")}
				return len(p.sections(gateway)) > 0
			})
		for _, patch := range jsontree.List(p.Body, "spec", "jsonPatches") {
			where := jsontree.String(patch, "name") + " " + jsontree.String(patch, "operation", "path") + " " + jsontree.String(patch, "operation", "jsonPath")
			if !strings.Contains(strings.ReplaceAll(where, `\/`, "/"), byName) && (!isOnItsGateway || !countsRoutes.MatchString(where)) {
				continue
			}
			if err := ignored.Refusal(p, "it patches a rule of %s by its place, and a match would move requests to a rule in another place", object); err != nil {
				return err
			}
		}
	}
	return nil
}
