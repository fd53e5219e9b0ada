package istio

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// metadataOf returns a template's namespace and name. A nil pointer is no template.
func metadataOf(template runtime.Object) (named diff.Ref, exists bool) {
	exists = reflect.Indirect(reflect.ValueOf(template)).IsValid()
	if object, ok := template.(metav1.Object); ok && exists {
		named.Namespace, named.Name = object.GetNamespace(), object.GetName()
	}
	return named, exists
}

// readTemplates converts the templates to raw JSON, and refuses those that istiod would reject.
func (m *mesh) readTemplates() error {
	read := func(ref diff.Ref, template runtime.Object) (kube.Tree, error) {
		if m.templates == nil {
			m.templates = map[diff.Ref]kube.Tree{}
		}
		tree, kind, err := manifest.ReadTemplate(ref, template)
		if err == nil && kind != ref.Kind {
			return nil, invalid(ref, "Template", "this %T is not a pointer to a %s", template, ref.Kind)
		}
		m.templates[ref] = tree
		return tree, err
	}
	for i, vs := range m.VirtualServices {
		if !m.objects[i].Generate {
			continue
		}
		ref := m.objects[i].Ref
		tree, err := read(ref, vs.Template)
		if err == nil {
			err = checkVirtualService(ref, m.withDefaultDestination(ref, tree, router.Backend{Service: "stable"}), vs.Delegate)
		}
		if err != nil {
			return err
		}
	}
	for i, template := range m.DestinationRules {
		field := fmt.Sprintf("DestinationRules[%d]", i)
		named, exists := metadataOf(template)
		if !exists {
			return invalid(diff.Ref{}, field, "it is nil")
		}
		ref := diff.Ref{Kind: kindDestinationRule, Namespace: cmp.Or(named.Namespace, m.Namespace), Name: named.Name}
		validName := len(validation.IsDNS1123Subdomain(ref.Name)) == 0 && len(validation.IsDNS1123Label(ref.Namespace)) == 0
		if !validName || slices.Contains(m.ruleTemplates, ref) {
			return invalid(ref, field, "it needs a valid name of its own")
		}
		m.ruleTemplates = append(m.ruleTemplates, ref)
		tree, err := read(ref, template)
		if err == nil {
			err = checkDestinationRule(ref, tree)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *mesh) Template(ref diff.Ref, live *kube.Object, want router.Traffic) (kube.Tree, error) {
	var current kube.Tree
	if live != nil {
		current = live.Body
	}
	return manifest.Generate(apiVersion, ref, current, m.withDefaultDestination(ref, m.templates[ref], want.Stable)), nil
}

// withDefaultDestination routes to stable each route of a template that has no action. A template
// without routes gets one for HTTP.
func (m *mesh) withDefaultDestination(ref diff.Ref, template kube.Tree, stable router.Backend) kube.Tree {
	destination := kube.Tree{"host": m.host(stable.Service, ref.Namespace)}
	if stable.Port != 0 {
		destination["port"] = kube.Tree{"number": int64(stable.Port)}
	}
	if spec := jsontree.Map(template, "spec"); spec["http"] == nil && spec["tcp"] == nil && spec["tls"] == nil {
		template = jsontree.With(template, []any{kube.Tree{}}, "spec", "http")
	}
	for _, section := range sections() {
		routes := slices.Clone(jsontree.List(template, "spec", section))
		for i, item := range routes {
			if route := jsontree.Map(item); countActions(route) == 0 {
				routes[i] = jsontree.With(route, []any{kube.Tree{"destination": destination}}, "route")
			}
		}
		template = jsontree.With(template, jsontree.OrNil(routes), "spec", section)
	}
	return template
}

// ruleFromTemplate generates a DestinationRule from its template. It keeps the subsets that routers
// have added to the live one, because routes may still name them.
func (m *mesh) ruleFromTemplate(view kube.View, ref diff.Ref, live kube.Tree) kube.Tree {
	body := manifest.Generate(apiVersion, ref, live, m.templates[ref])
	mine, others := view.Claims(ref)
	others = append(others, driver.Claimant{Parts: mine})
	for _, subset := range jsontree.List(live, "spec", "subsets") {
		if name := jsontree.String(subset, "name"); holdsSubset(others, name) && subsetOf(body, name) == nil {
			body = withSubset(body, jsontree.Map(subset))
		}
	}
	return body
}

// hookDestinationRule runs the caller's hook, and refuses a result that would send requests
// elsewhere.
func (m *mesh) hookDestinationRule(ref diff.Ref, body kube.Tree) (kube.Tree, error) {
	if m.Hook.DestinationRule == nil {
		return body, nil
	}
	hooked, err := m.Hook.DestinationRule(ref, body)
	if err != nil {
		return nil, err
	}
	intact := jsontree.String(body, "spec", "host") == jsontree.String(hooked, "spec", "host")
	for _, subset := range jsontree.List(body, "spec", "subsets") {
		after := subsetOf(hooked, jsontree.String(subset, "name"))
		intact = intact && after != nil && jsontree.Seed.Value(after["labels"]) == jsontree.Seed.Value(jsontree.Get(subset, "labels"))
	}
	if !intact {
		return nil, invalid(ref, "Hook", "it changed the host, or what a subset selects")
	}
	return hooked, checkDestinationRule(ref, hooked)
}

func (m *mesh) hookVirtualService(ctx context.Context, view kube.View, ref diff.Ref, body kube.Tree) (kube.Tree, error) {
	if m.Hook.VirtualService == nil {
		return body, nil
	}
	hooked, err := m.Hook.VirtualService(ref, body)
	if err == nil {
		err = manifest.CheckHook(ctx, view, m, ref, body, hooked)
	}
	if err != nil {
		return nil, err
	}
	return hooked, checkVirtualService(ref, hooked, m.delegates[ref])
}
