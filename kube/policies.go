package kube

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/trafficshift/trafficshift/internal/attachment"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// checkPolicies refuses the copies and the clones that a policy of any vendor would not apply to.
func (s *store) checkPolicies(ctx context.Context, view *View, additions driver.Additions[Tree], ignored attachment.Ignored) error {
	// A policy is in the namespace of what it attaches to.
	var namespaces []string
	for _, route := range additions.Routes {
		if route.Source.Name != "" {
			namespaces = pool.AppendNew(namespaces, route.Object.Ref.Namespace)
		}
	}
	if len(additions.Clones) > 0 {
		namespaces = pool.AppendNew(namespaces, s.namespace)
	}
	if len(namespaces) == 0 || ignored.All() {
		return nil
	}
	policies, err := s.mesh.policiesIn(ctx, view, namespaces)
	if err != nil {
		return err
	}
	for _, route := range additions.Routes {
		names := make([]string, len(route.Copies))
		for i, c := range route.Copies {
			names[i] = c.Name
		}
		if err := attachment.CheckRule(policies, route.Object.Ref, route.Source.Name, names, ignored); err != nil {
			return err
		}
	}
	for _, clone := range additions.Clones {
		if err := attachment.CheckClone(policies, s.namespace, clone, ignored); err != nil {
			return err
		}
	}
	return nil
}

// policiesIn warns of the kinds that may not be listed. Any other failure is an error, since going on
// could take requests off a policy.
func (c *Cluster) policiesIn(ctx context.Context, view *View, namespaces []string) (policies []attachment.Policy, _ error) {
	kinds, err := c.policyKinds(ctx)
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		view.Warn(router.Warning{Kind: router.WarningCannotRead, Message: "No policy has been looked for. That takes API discovery: the verb \"get\" on the URL /apis."})
	} else if err != nil {
		return nil, err
	}
	var unread []string
	for _, kind := range kinds {
		for _, namespace := range namespaces {
			bodies, err := c.fetchAll(ctx, address{kind: kind, namespace: namespace}, labels.Everything())
			if errors.Is(err, router.ErrForbidden) {
				unread = pool.AppendNew(unread, kind.Resource+"."+kind.Group)
			} else if err != nil {
				return nil, err
			}
			for _, body := range bodies {
				policies = append(policies, attachment.Policy{Ref: objectOf(kind.Kind, body).Ref, Body: body})
			}
		}
	}
	if len(unread) > 0 {
		view.Warn(router.Warning{Kind: router.WarningCannotRead, Message: fmt.Sprintf(
			"A generated route or a clone may lack a policy of its original's. Checking takes the verb \"list\" on %s.", strings.Join(unread, ", "))})
	}
	return policies, nil
}
