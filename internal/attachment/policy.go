// Package attachment finds what attaches to a route or a Service by name, and would therefore not
// apply to a copy or a clone. It makes no request of its own.
package attachment

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router"
)

// Ignored is router.Settings.IgnorePolicies.
type Ignored []string

// All reports whether no policy is to be looked for.
func (ignored Ignored) All() bool { return slices.Contains(ignored, "*") }

// refusal returns the error for a policy that something would escape, or nil if the caller allows that.
func (ignored Ignored) refusal(policy diff.Ref, format string, args ...any) error {
	name := policy.Kind + "/" + policy.Name
	if slices.Contains(ignored, name) {
		return nil
	}
	return &router.Error{Kind: router.ErrUnsupported, Object: policy,
		Message: fmt.Sprintf(format, args...) + fmt.Sprintf("; to go on without it, add %q to Settings.IgnorePolicies", name)}
}

// MayBePolicy reports whether a kind is named as Gateway API says that policies should be.
func MayBePolicy(kind string) bool {
	return strings.HasSuffix(kind, "Policy") && !strings.HasSuffix(kind, "NetworkPolicy")
}

// MayHavePolicies reports whether an API group is a vendor's or Gateway API's, and not Kubernetes' own.
func MayHavePolicies(group string) bool {
	return group == "gateway.networking.k8s.io" || strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io")
}

// Policy is an object that may have spec.targetRefs, or spec.targetRef.
type Policy struct {
	Ref  diff.Ref
	Body jsontree.Tree
}

// sections returns the sectionName of each of the policy's references to an object. It is "" for
// a reference to all of the object.
func (p Policy) sections(object diff.Ref) (sections []string) {
	spec := jsontree.Map(p.Body, "spec")
	for _, ref := range append(slices.Clip(jsontree.List(spec, "targetRefs")), spec["targetRef"]) {
		namespace := cmp.Or(jsontree.String(ref, "namespace"), p.Ref.Namespace)
		if (diff.Ref{Kind: jsontree.String(ref, "kind"), Namespace: namespace, Name: jsontree.String(ref, "name")}) == object {
			sections = append(sections, jsontree.String(ref, "sectionName"))
		}
	}
	return sections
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
			const text = "it applies to rule %q of %s, and a match, a mirror, a header edit or stickiness would move requests to rules that it does not name: %s"
			if err := ignored.refusal(p.Ref, text, rule, object, strings.Join(copies, ", ")); err != nil {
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
			if err := ignored.refusal(p.Ref, "it applies to Service %s and not to its clone; add Service %s to its targets", clone.CloneOf, clone.Service); err != nil {
				return err
			}
		}
	}
	return nil
}
