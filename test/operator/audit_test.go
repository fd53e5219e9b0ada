package operator_test

import (
	"maps"
	"net/http"
	"strings"
	"sync"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// right is a verb on a resource, as RBAC spells them.
type right struct{ verb, group, resource string }

// audit records the operator's requests.
type audit struct {
	mu      sync.Mutex
	used    map[right]int
	refused map[right]int
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func (a *audit) wrap(next http.RoundTripper) http.RoundTripper {
	return transportFunc(func(request *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(request)
		if r, ok := rightOf(request); ok && err == nil {
			a.mu.Lock()
			defer a.mu.Unlock()
			a.used[r]++
			if response.StatusCode == http.StatusForbidden {
				a.refused[r]++
			}
		}
		return response, err
	})
}

// rightOf is false for discovery, which everyone may do.
func rightOf(request *http.Request) (r right, ok bool) {
	path := strings.Split(strings.Trim(request.URL.Path, "/"), "/")
	if path[0] == "apis" && len(path) > 1 {
		r.group, path = path[1], path[1:]
	}
	if len(path) <= 2 {
		return r, false
	}
	if path = path[2:]; path[0] == "namespaces" && len(path) > 2 {
		path = path[2:]
	}
	if r.resource = path[0]; len(path) > 2 {
		r.resource += "/" + path[2]
	}
	r.verb = map[string]string{"GET": "get", "POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}[request.Method]
	if request.URL.Query().Get("watch") == "true" {
		r.verb = "watch"
	} else if r.verb == "get" && len(path) == 1 {
		r.verb = "list"
	}
	return r, true
}

// requests counts those made so far, apart from the ones that run in the background.
func (a *audit) requests() map[right]int {
	a.mu.Lock()
	defer a.mu.Unlock()
	counts := maps.Clone(a.used)
	maps.DeleteFunc(counts, func(r right, _ int) bool {
		return r.verb == "watch" || r.resource == "leases" || r.resource == "events"
	})
	return counts
}

// checkEveryRightWasUsed fails if the shipped roles grant more than the operator needs.
func (a *audit) checkEveryRightWasUsed(t *testing.T) {
	var own, traffic rbacv1.ClusterRole
	var election rbacv1.Role
	must(t, home.Client.Get(t.Context(), client.ObjectKey{Name: "rollout-operator"}, &own))
	must(t, home.Client.Get(t.Context(), client.ObjectKey{Name: "rollout-operator-traffic"}, &traffic))
	must(t, home.Client.Get(t.Context(), client.ObjectKey{Namespace: "rollout-system", Name: "leader-election"}, &election))
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, rules := range [][]rbacv1.PolicyRule{own.Rules, traffic.Rules, election.Rules} {
		for _, rule := range rules {
			for _, r := range rightsOf(rule) {
				switch {
				case a.used[r] > 0:
				case r.verb == "list" && a.used[right{"watch", r.group, r.resource}] > 0:
					// An informer lists where the server cannot stream the first state.
				case r == right{"patch", "events.k8s.io", "events"}:
					// Only an Event that repeats is patched.
				case r.resource == "*" || r.resource == "gateways" || r.resource == "gatewayclasses":
					// These are for policies and Gateways, which this cluster lacks.
				default:
					t.Errorf("the shipped roles grant %+v, which was never used", r)
				}
			}
		}
	}
}

func rightsOf(rule rbacv1.PolicyRule) (rights []right) {
	for _, group := range rule.APIGroups {
		for _, resource := range rule.Resources {
			for _, verb := range rule.Verbs {
				rights = append(rights, right{verb, group, resource})
			}
		}
	}
	return rights
}
