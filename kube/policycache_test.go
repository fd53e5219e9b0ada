package kube_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

func TestAWatchedPolicyStopsTheNextStepOrWithinAMinuteIfTheWatchStalls(t *testing.T) {
	for _, isStalled := range []bool{false, true} {
		w := newWorld(t, "shared")
		w.Restart(kube.WithClusterCache(w.Server.Cache()))
		w.Shift(w.Istio(), scenario.Clones("v1", "v2", 10))
		if isStalled {
			w.Server.Cache().Freeze()
			w.Advance(time.Minute)
		}
		w.Create(scenario.FilterOnShared)
		_, err := w.Istio().Apply(t.Context(), scenario.Clones("v1", "v2", 20))
		w.Check(errors.Is(err, router.ErrUnsupported), "stalled %t: got %v", isStalled, err)
		w.Expect("v1=100")
	}
}

// withoutPolicies is a cache that does not watch EnvoyFilters.
type withoutPolicies struct{ kube.Cache }

func (c withoutPolicies) List(ctx context.Context, kind schema.GroupVersionKind, namespace string, selector labels.Selector) ([]runtime.Object, error) {
	if kind.Kind == "EnvoyFilter" {
		return nil, errors.New("not cached")
	}
	return c.Cache.List(ctx, kind, namespace, selector)
}

func TestPolicyKindsAreThoseThatWereNeededAndMayBeWatched(t *testing.T) {
	for _, c := range []struct {
		with     func(kube.Cache) kube.Option
		traffic  router.Traffic
		mayWatch bool
		want     string
	}{
		{kube.WithClusterCache, scenario.Clones("v1", "v2", 10), true, "[envoyfilters]"},
		{kube.WithClusterCache, scenario.Clones("v1", "v2", 10), false, "[]"},
		{kube.WithClusterCache, scenario.Only("shared"), true, "[]"},
		{kube.WithCache, scenario.Clones("v1", "v2", 10), true, "[]"},
	} {
		w := newWorld(t, "shared")
		w.Restart(c.with(withoutPolicies{w.Server.Cache()}))
		w.Shift(w.Istio(), c.traffic)
		w.Fault = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
			response, err := send()
			if err == nil && !c.mayWatch && strings.HasSuffix(request.URL.Path, "accessreviews") {
				response.Body = io.NopCloser(strings.NewReader(`{"status": {"allowed": false}}`))
			}
			return response, err
		}
		for range 2 {
			w.Requests()
			kinds, err := w.Cluster.PolicyKinds(t.Context())
			var got []string
			for _, kind := range kinds {
				got = append(got, kind.Resource)
			}
			w.Check(err == nil && fmt.Sprint(got) == c.want, "got %v, %v, want %s", got, err, c.want)
		}
		requests := w.Requests()
		w.Check(len(requests) == 0, "to ask again takes %v", requests)
	}
}
