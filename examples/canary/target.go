package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/routing"
)

// newRollout picks the first route object that leads to a Service, and works out two revisions of it.
func newRollout(ctx context.Context, o options, s *stage, objects []object, out io.Writer) (*rollout, error) {
	r := &rollout{options: o, stage: s, out: out}
	for _, route := range objects {
		if isCanary := route.GetAnnotations()["nginx.ingress.kubernetes.io/canary"] == "true"; !route.isRoute() || isCanary {
			continue
		}
		found, err := r.aim(ctx, route)
		if err != nil {
			return nil, err
		}
		if found {
			r.printf("Shifting %s from %s to %s.\n", route, r.from, r.to)
			return r, r.startPods(ctx)
		}
	}
	if o.service != "" {
		return nil, fmt.Errorf("no route sends traffic to the Service %s", o.service)
	}
	return nil, errors.New("no route sends traffic to a Service of the cluster; they only redirect, delegate or name other hosts")
}

func (r *rollout) newRouter(route object) (router.Router, error) {
	spec := routing.Spec{Routes: []routing.Route{{Kind: route.kind.Kind, Name: route.GetName()}}}
	if route.GetNamespace() != r.namespace {
		spec.Routes[0].Namespace = route.GetNamespace()
	}
	switch class := cmp.Or(jsontree.String(route.Object, "spec", "ingressClassName"), route.GetAnnotations()["kubernetes.io/ingress.class"]); spec.Routes[0].Provider() {
	case "gatewayapi":
		spec.GatewayStatus = "optional"
	case "nginx":
		if !r.stage.existing && (class == "" || strings.Contains(class, "nginx")) { // There is no real IngressClass to ask.
			spec.IngressController = "ingress-nginx"
		} else if !r.stage.existing {
			return nil, fmt.Errorf("%s is of the class %q, and only a controller that reads ingress-nginx's canary annotations can split an Ingress", route, class)
		}
	}
	return routing.New(r.stage.cluster, routing.Config{
		Owner: ownership.Owner{Kind: "Example", Name: "canary", Installation: "trafficshift-example"}, Namespace: r.namespace, Spec: spec, Settings: r.stage.settings(r.settle),
	})
}

func (r *rollout) aim(ctx context.Context, route object) (found bool, err error) {
	if err := r.makeUpSubsets(ctx, route); err != nil {
		return false, err
	}
	r.route, r.namespace = route, route.GetNamespace()
	stable, namespace, err := r.findStable(ctx, route)
	if err == nil && stable.Service != "" && namespace != r.namespace {
		r.namespace = namespace // subsets can be read only in the router's own
		stable, _, err = r.findStable(ctx, route)
	}
	if err != nil || stable.Service == "" {
		return false, err
	}
	if r.selector, err = r.selectorOf(ctx, r.namespace, stable); err != nil {
		return false, err
	}
	if r.stable == "" && r.canary == "" {
		if r.to, err = r.listedCanary(ctx, route, stable); err != nil || r.to.Service != "" {
			r.from, r.canaryIsListed = router.Backend{Service: stable.Service, Revision: stable.Revision}, true
			return true, err
		}
	}
	from, to, err := r.revisions(stable.Revision)
	r.from, r.to = router.Backend{Service: stable.Service, Revision: from}, router.Backend{Service: stable.Service, Revision: to}
	if route.kind.Kind != "VirtualService" { // there are no subsets, so each revision needs a Service
		r.from.Pin, r.to.CloneOf = true, stable.Service
		r.to.Service = stable.Service[:min(len(stable.Service), 56)] + "-canary"
	}
	return true, err
}

func (r *rollout) selectorOf(ctx context.Context, namespace string, backend router.Backend) (map[string]string, error) {
	created := len(r.stage.created)
	selector, err := r.stage.selector(ctx, namespace, backend.Service, portsOf(r.route, backend))
	if len(r.stage.created) > created {
		r.printf("The manifests have no Service %s/%s, so one is made up.\n", namespace, backend.Service)
	}
	return selector, err
}

// startPods starts stable's, and the canary's too if the route lists it, since it may have a share already.
func (r *rollout) startPods(ctx context.Context) error {
	if err := r.stage.start(r.namespace, r.selector, r.from.Revision); err != nil || !r.canaryIsListed {
		return err
	}
	selector, err := r.selectorOf(ctx, r.namespace, r.to)
	if err != nil {
		return err
	}
	r.started = true
	return r.stage.start(r.namespace, selector, r.to.Revision)
}

// findStable returns the backend with the largest share of the last route that has one.
func (r *rollout) findStable(ctx context.Context, route object) (_ router.Backend, namespace string, err error) {
	if r.router, err = r.newRouter(route); err != nil {
		return router.Backend{}, "", err
	}
	seen, err := r.router.Observe(ctx)
	for _, observed := range slices.Backward(seen.Routes) {
		slices.SortStableFunc(observed.Shares, func(a, b router.Share) int { return cmp.Compare(b.Percent, a.Percent) })
		for _, share := range observed.Shares {
			name, namespace, isService := serviceOf(share.Backend.Service, r.namespace, route)
			share.Backend.Service = name
			if isService && slices.Contains([]string{"", name, namespace + "/" + name}, r.service) {
				return share.Backend, namespace, nil
			}
		}
	}
	return router.Backend{}, "", err
}

func (r *rollout) revisions(subset map[string]string) (from, to map[string]string, err error) {
	key := "version"
	if _, taken := r.selector[key]; taken {
		key = "revision"
	}
	from, to = map[string]string{key: "v1"}, map[string]string{key: "v2"}
	// A subset that only repeats the Service's selector, as Argo's do, singles out no revision.
	if !labels.SelectorFromValidatedSet(subset).Matches(labels.Set(r.selector)) {
		from, to = subset, map[string]string{}
		for key, value := range subset {
			if to[key] = value; r.selector[key] != value {
				to[key] += "-next"
			}
		}
	}
	if r.stable != "" {
		from, err = labels.ConvertSelectorToLabelsMap(r.stable)
	}
	if r.canary != "" && err == nil {
		to, err = labels.ConvertSelectorToLabelsMap(r.canary)
	}
	return from, to, err
}
