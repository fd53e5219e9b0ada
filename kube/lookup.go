package kube

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/trafficshift/trafficshift/internal/kubeclient"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// lookupLifetime is how long a call that takes no step may go by what was last read of a class or a namespace.
const lookupLifetime = 24 * time.Hour

func (s *store) now() time.Time {
	if s.clock != nil {
		return s.clock.Now()
	}
	return time.Now()
}

// lookUp is for driver.View.Lookup. Few hosts watch such kinds, so with a cache the routers of a Cluster share their reads.
// A kind that is not installed has no objects.
func (s *store) lookUp(ctx context.Context, cluster *Cluster, a kubeclient.Address, from driver.Source) ([]Tree, error) {
	read := func() ([]Tree, error) {
		if a.Name == "" {
			return cluster.api.FetchAll(ctx, a, labels.Everything())
		}
		object, err := cluster.api.Fetch(ctx, a)
		if object != nil {
			return []Tree{object}, nil
		}
		if errors.Is(err, router.ErrUnsupported) {
			err = nil
		}
		return nil, err
	}
	if !cluster.api.HasCache() {
		return read()
	}
	fresh := kubeclient.Freshness{Now: s.now(), Lifetime: lookupLifetime}
	switch from {
	case driver.CompleteCache:
		fresh.Lifetime = checkInterval
	case driver.Live:
		fresh.Since = time.Now()
	}
	bodies, err := cluster.lookups.Get(ctx, a, fresh, read)
	if err != nil { // A right that is granted must count at once.
		cluster.lookups.Forget(func(other kubeclient.Address) bool { return other == a })
	}
	return bodies, err
}
