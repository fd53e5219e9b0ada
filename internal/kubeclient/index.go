package kubeclient

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router/driver"
)

// An index is the cache's own, so it is exactly as current as the cache. It only narrows a list: callers test what it returns as they would any object.

// ServiceNameLabel is on each EndpointSlice of a Service.
const ServiceNameLabel = "kubernetes.io/service-name"

// anyName is the key of the objects that may concern a Service or a host without spelling it out.
const anyName = "*"

// anyHost is the key of the route objects that may serve a host without spelling it out.
const anyHost = "*."

type index interface {
	ListByKey(ctx context.Context, kind schema.GroupVersionKind, key string) ([]runtime.Object, error)
}

// isIndexedByName is true of the kinds that are known to spell out each Service that they lead to.
func isIndexedByName(kind schema.GroupKind) bool {
	return slices.Contains([]string{"networking.istio.io", "gateway.networking.k8s.io", "networking.k8s.io", "traefik.io"}, kind.Group)
}

// IndexKeys is kube.IndexKeys.
func IndexKeys(object runtime.Object) (keys []string) {
	metadata, err := meta.Accessor(object)
	if err != nil {
		return nil
	}
	all := metadata.GetLabels()
	for key, value := range all {
		if strings.HasPrefix(key, ownership.KeyPrefix) {
			keys = append(keys, key)
		} else if key == ServiceNameLabel {
			keys = append(keys, key+"="+value)
		}
	}
	raw, isRaw := object.(runtime.Unstructured)
	kind := object.GetObjectKind().GroupVersionKind().GroupKind()
	if !isRaw {
		return append(keys, anyName, anyHost) // Its type may have dropped a name. Whoever finds it will refuse it, and ask the API server.
	}
	if !isIndexedByName(kind) {
		return keys
	}
	spec := raw.UnstructuredContent()["spec"]
	hosts := append(slices.Clip(jsontree.List(spec, "hosts")), jsontree.Get(spec, "host"))
	hasWildcard := slices.ContainsFunc(hosts, func(host any) bool { return strings.HasPrefix(jsontree.String(host), "*") })
	// On an ingress controller, one object leads to the Services of the objects that are generated beside it.
	isPaired := (kind.Kind == "Ingress" || kind.Group == "traefik.io") && (all[ownership.ClaimedLabel] != "" || metadata.GetAnnotations()["nginx.ingress.kubernetes.io/canary"] != "")
	if hasWildcard || isPaired {
		keys = append(keys, anyName)
	}
	served := manifest.HostsOf(raw.UnstructuredContent())
	if len(served) == 0 || slices.ContainsFunc(served, func(host string) bool { return strings.Contains(host, "*") }) {
		keys = append(keys, anyHost)
	}
	keys = appendWords(appendWords(keys, spec), metadata.GetName()+" "+strings.Join(served, " "))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// appendWords adds each DNS label that occurs in a value's texts.
func appendWords(words []string, value any) []string {
	for _, inner := range jsontree.Map(value) {
		words = appendWords(words, inner)
	}
	for _, item := range jsontree.List(value) {
		words = appendWords(words, item)
	}
	return slices.AppendSeq(words, strings.FieldsFuncSeq(strings.ToLower(jsontree.String(value)), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-'
	}))
}

// CachedNaming returns the cached objects of a kind that may name any of some hosts, Services or objects. If ok is false, the cache has no index to say.
func (c *Client) CachedNaming(ctx context.Context, kind Kind, names driver.Names) (objects []Tree, ok bool) {
	var keys []string
	if len(names.Spelled) > 0 {
		keys = append(keys, anyName)
	}
	if len(names.Served) > 0 {
		keys = append(keys, anyHost)
	}
	for _, name := range slices.Concat(names.Spelled, names.Served) {
		// What follows a dot is a namespace or a domain, which an object may leave out, and which many others have too.
		first, _, _ := strings.Cut(name, ".")
		words := appendWords(nil, first)
		if len(words) == 0 || strings.Contains(name, "*") {
			return nil, false
		}
		keys = append(keys, words...)
	}
	if !isIndexedByName(kind.GroupKind()) {
		return nil, false
	}
	seen := map[Address]bool{}
	for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
		found, ok := c.byKey(ctx, Address{Kind: kind}, key)
		if !ok {
			return nil, false
		}
		for _, object := range found {
			if a := AddressOf(kind, object); !seen[a] {
				seen[a], objects = true, append(objects, object)
			}
		}
	}
	return objects, true
}

// selectedByKey is CachedList for a selector that asks for one of our labels.
func (c *Client) selectedByKey(ctx context.Context, a Address, selector labels.Selector) (objects []Tree, ok bool) {
	requirements, _ := selector.Requirements()
	if len(requirements) != 1 || !strings.HasPrefix(requirements[0].Key(), ownership.KeyPrefix) || requirements[0].Operator() != selection.Exists {
		return nil, false
	}
	return c.byKey(ctx, a, requirements[0].Key())
}

// SlicesOf lists the EndpointSlices of a Service.
func (c *Client) SlicesOf(ctx context.Context, namespace, service string, live bool) ([]Tree, error) {
	a := Address{Kind: SliceKind(), Namespace: namespace}
	if !live {
		if objects, ok := c.byKey(ctx, a, ServiceNameLabel+"="+service); ok {
			return objects, nil
		}
	}
	return c.List(ctx, a, labels.SelectorFromValidatedSet(labels.Set{ServiceNameLabel: service}), live)
}

func (c *Client) byKey(ctx context.Context, a Address, key string) ([]Tree, bool) {
	indexed, hasIndex := c.cache.(index)
	if !hasIndex {
		return nil, false
	}
	found, err := indexed.ListByKey(ctx, c.AsServed(a.Kind).GroupVersionKind, key)
	objects, ok := treesOf(a.Kind, found)
	return slices.DeleteFunc(objects, func(object Tree) bool { return a.Namespace != "" && AddressOf(a.Kind, object).Namespace != a.Namespace }), ok && err == nil
}
