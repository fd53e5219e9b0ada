package istiomesh

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trafficshift/trafficshift/internal/attachment"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

// AnyNamespace is among the namespaces of a route's proxies if those may be anywhere.
const AnyNamespace = "*"

// CheckEnvoyFilters refuses changes that would take requests away from an EnvoyFilter. Each filter applies to the proxies
// of its own namespace. If not all namespaces may be read, those of the proxies will do, which must include the root.
// ignored is router.Settings.IgnorePolicies.
func CheckEnvoyFilters(ctx context.Context, list kube.ListPolicies, proxies []string, changes EnvoyChanges, ignored []string) error {
	if len(changes.Routes)+len(changes.Clusters) == 0 {
		return nil
	}
	kind := envoyFilterKind()
	filters, unread := list(ctx, kind, "")
	if errors.Is(unread, router.ErrForbidden) && !slices.Contains(proxies, AnyNamespace) {
		unread = nil
		for _, namespace := range slices.Compact(slices.Sorted(slices.Values(proxies))) {
			more, err := list(ctx, kind, namespace)
			filters, unread = append(filters, more...), cmp.Or(unread, err)
		}
	}
	for _, filter := range filters {
		if err := checkFilter(attachment.Policy{Ref: filter.Ref, Body: filter.Body}, changes, ignored); err != nil {
			return err
		}
	}
	return unread
}

func envoyFilterKind() kube.Kind {
	return kube.Kind{GroupVersionKind: schema.GroupVersionKind{Group: "networking.istio.io", Version: "v1alpha3", Kind: "EnvoyFilter"}, Resource: "envoyfilters"}
}
