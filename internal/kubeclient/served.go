package kubeclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router"
)

// A provider declares each kind at one version, and an older cluster may serve it at another. The Client
// learns that from the first 404, and translates only where it talks to the API server or to the cache.

// equivalentVersions returns the versions of a group, newest first, in which the fields that routers use mean the same.
func equivalentVersions(group string) []string {
	switch group {
	case "networking.istio.io":
		return []string{"v1", "v1beta1", "v1alpha3"}
	case "gateway.networking.k8s.io":
		return []string{"v1", "v1beta1", "v1alpha3", "v1alpha2"}
	}
	return nil
}

// servedVersions has the version that each kind was last found at. That a kind is absent is never
// remembered, since its CRD may be installed at any time.
type servedVersions struct {
	mu       sync.RWMutex
	versions map[resourceName]string
}

type resourceName struct{ group, resource string }

func (k Kind) name() resourceName { return resourceName{k.Group, k.Resource} }

// of returns a kind at the version to ask for.
func (s *servedVersions) of(kind Kind) Kind {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if version, known := s.versions[kind.name()]; known {
		kind.Version = version
	}
	return kind
}

func (s *servedVersions) set(kind Kind, version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.versions == nil {
		s.versions = map[resourceName]string{}
	}
	s.versions[kind.name()] = version
}

// Do sends the request that build makes for an address, at the version that the cluster serves. The
// error satisfies IsKindNotServed only if the cluster has the kind at no version at all.
func (c *Client) Do(ctx context.Context, a Address, build func(served Address) *rest.Request) (Tree, error) {
	declared := a.Kind
	a.Kind = c.AsServed(declared)
	reply, err := c.Send(ctx, build(a))
	if !IsKindNotServed(err) {
		return reply, err
	}
	version, failure := c.DiscoverVersion(ctx, declared)
	if failure != nil {
		return nil, failure
	}
	if version == "" {
		return nil, err
	}
	a.Kind.Version = version
	if reply, err = c.Send(ctx, build(a)); IsKindNotServed(err) {
		return nil, &router.Error{Kind: router.ErrRetry, Object: a.Ref(), Message: "the server has its kind, and answers 404 for that; a CRD is being changed, or a proxy is in the way"}
	}
	return reply, err
}

// DiscoverVersion finds and remembers the version at which to read a kind: the declared one if it can. It
// returns "" for a kind that is not installed, and an error for one whose objects could not be understood.
func (c *Client) DiscoverVersion(ctx context.Context, declared Kind) (string, error) {
	if declared.Group == "" {
		return declared.Version, nil
	}
	versions, err := c.VersionsOf(ctx, declared.Group)
	if err != nil {
		return "", err
	}
	usable := append([]string{declared.Version}, equivalentVersions(declared.Group)...)
	rank := func(version string) int { return slices.Index(append(usable, version), version) }
	slices.SortStableFunc(versions, func(a, b string) int { return rank(a) - rank(b) })
	for _, version := range versions {
		list, err := c.Send(ctx, c.Path("/apis", declared.Group, version))
		if err != nil {
			return "", DiscoveryError(err)
		}
		if !slices.ContainsFunc(jsontree.List(list, "resources"), func(r any) bool { return jsontree.String(r, "name") == declared.Resource }) {
			continue
		}
		if !slices.Contains(usable, version) {
			// It is not ErrUnsupported, which Finalize takes to mean that the objects are gone.
			return "", &router.Error{Kind: router.ErrRejected, Message: fmt.Sprintf(
				"the cluster serves %s at version %s, which this library cannot read; it knows %s", declared.GroupVersionResource().GroupResource(), version, declared.Version)}
		}
		c.served.set(declared, version)
		return version, nil
	}
	return "", nil
}

// VersionsOf returns those at which an API group is served. Only this list can show that a group is absent: a 404 may come from a proxy.
func (c *Client) VersionsOf(ctx context.Context, group string) (versions []string, _ error) {
	reply, err := c.Send(ctx, c.Path("/apis"))
	if err != nil || reply["groups"] == nil {
		return nil, DiscoveryError(err)
	}
	for _, served := range jsontree.List(reply, "groups") {
		for _, version := range jsontree.List(served, "versions") {
			if jsontree.String(served, "name") == group {
				versions = append(versions, jsontree.String(version, "version"))
			}
		}
	}
	return versions, nil
}

// DiscoveryError hides the status of err, so that nothing takes a 404 for the absence of an object.
func DiscoveryError(err error) error {
	if apierrors.IsForbidden(err) {
		return &router.Error{Kind: router.ErrForbidden, Message: `API discovery takes the verb "get" on the URL /apis`}
	}
	return &router.Error{Kind: router.ErrRetry, Message: fmt.Sprintf("API discovery does not say which kinds the cluster has: %v", cmp.Or(err, errors.New("its reply lists none")))}
}

// AsServed returns a kind at the version to ask for.
func (c *Client) AsServed(kind Kind) Kind { return c.served.of(kind) }
