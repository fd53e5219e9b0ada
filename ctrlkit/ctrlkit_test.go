package ctrlkit_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trafficshift/trafficshift/ctrlkit"
	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

func failure(kind error) error { return &router.Error{Kind: kind, Message: "why"} }

func TestEveryOutcomeHasARequeueAndAValidCondition(t *testing.T) {
	for _, test := range []struct {
		result router.Result
		err    error
		want   string
	}{
		{router.Result{Done: true, Reason: router.ReasonDone}, nil, "True Done 0s"},
		{router.Result{Done: true, Reason: router.ReasonUnserved}, nil, "False Unserved 0s"},
		{router.Result{Settled: true, Reason: router.ReasonDiverted, RequeueAfter: time.Second}, nil, "False Diverted 1s"},
		{router.Result{}, nil, "False Pending 0s"},
		{err: failure(router.ErrInvalid), want: "False Invalid 10s"},
		{err: failure(router.ErrUnsupported), want: "False Unsupported 10s"},
		{err: failure(router.ErrNoRoute), want: "False NoRoute 10s"},
		{err: failure(router.ErrOwned), want: "False Owned 10s"},
		{err: failure(router.ErrForbidden), want: "False Forbidden 10s"},
		{err: failure(router.ErrRejected), want: "False Rejected 10s"},
		{err: &router.MemberError{Member: "edge", Err: failure(router.ErrRecord)}, want: "False UnreadableRecord 10s"},
		{err: failure(router.ErrRetry), want: "Unknown Retry backoff"},
		{err: errors.New(strings.Repeat("é", 20000) + "."), want: "Unknown Error backoff"},
		{err: errors.Join(failure(router.ErrOwned), failure(router.ErrNoRoute)), want: "False NoRoute 10s"},
		{err: errors.Join(failure(router.ErrOwned), failure(router.ErrRetry)), want: "False Owned backoff"},
		{err: errors.Join(failure(router.ErrOwned), errors.New("cannot save the status")), want: "False Owned backoff"},
	} {
		condition := ctrlkit.Condition("TrafficReady", 7, test.result, test.err)
		requeue, err := ctrlkit.Requeue(test.result, test.err)
		next := requeue.RequeueAfter.String()
		if err != nil && requeue.IsZero() {
			next = "backoff"
		}
		if got := fmt.Sprint(condition.Status, " ", condition.Reason, " ", next); got != test.want {
			t.Errorf("got %s, want %s", got, test.want)
		}
		condition.LastTransitionTime = metav1.Now()
		saysWhy := test.err == nil || condition.Message != "" && strings.HasPrefix(test.err.Error(), condition.Message)
		if problems := validation.ValidateCondition(condition, nil); len(problems) > 0 || !saysWhy || condition.ObservedGeneration != 7 {
			t.Errorf("%s: %v in %.200v", test.want, problems, condition)
		}
	}
}

func TestEventsTellOfChangesAndRefusalsOnly(t *testing.T) {
	write := diff.Plan{{Action: diff.Update, Object: diff.Ref{Kind: "HTTPRoute", Name: strings.Repeat("é", 600)}}}
	warning := []router.Warning{{Kind: router.WarningCannotRead}}
	for _, test := range []struct {
		result router.Result
		err    error
		want   []string
	}{
		{result: router.Result{Reason: router.ReasonDiverted, Warnings: warning}},
		{err: failure(router.ErrRetry)},
		{err: failure(router.ErrRecord), want: []string{"Warning UnreadableRecord"}},
		{result: router.Result{Changes: write, Drift: []router.Drift{{}}}, want: []string{"Warning Drift", "Normal TrafficChanged"}},
		{result: router.Result{Changes: write, Reason: router.ReasonDiverted, Warnings: warning}, want: []string{"Normal TrafficChanged", "Warning Diverted", "Warning CannotRead"}},
	} {
		recorder := events.NewFakeRecorder(10)
		reporter, err := ctrlkit.NewReporter(ctrlkit.ReporterOptions{Events: recorder, Metrics: prometheus.NewRegistry()})
		if err != nil {
			t.Fatal(err)
		}
		reporter.Observer(&corev1.ConfigMap{}).Observe(t.Context(), router.Event{Result: test.result, Err: test.err})
		close(recorder.Events)
		var got []string
		for event := range recorder.Events {
			parts := strings.SplitN(event, " ", 3)
			if got = append(got, parts[0]+" "+parts[1]); len(parts[2]) > 1024 || !utf8.ValidString(event) {
				t.Errorf("the API server would refuse %q", event)
			}
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("got %v, want %v", got, test.want)
		}
	}
}

func TestReportersShareMetricsAndDropTheGaugeOfAnOwnerThatIsGone(t *testing.T) {
	registry := prometheus.NewRegistry()
	expect := func(name string, want ...float64) {
		t.Helper()
		families, err := registry.Gather()
		var got []float64
		for _, family := range families {
			for _, m := range family.GetMetric() {
				if family.GetName() == name {
					got = append(got, m.GetGauge().GetValue()+m.GetCounter().GetValue())
				}
			}
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%s is %v, %v, want %v", name, got, err, want)
		}
	}
	want := &router.Traffic{Stable: router.Backend{Service: "web"}, Canaries: []router.Canary{{Service: "next", Percent: 15}}}
	shifted := func(percent float64) []router.Route { // Half of the route goes elsewhere.
		return []router.Route{{Managed: true, Shares: []router.Share{
			{Backend: want.Stable, Percent: 50 - percent/2}, {Backend: router.Backend{Service: "next"}, Percent: percent / 2}, {Backend: router.Backend{Service: "legacy"}, Percent: 50},
		}}}
	}
	var reporter *ctrlkit.Reporter
	reporter.Forget(client.ObjectKey{})
	if reporter.Observer(nil) != nil {
		t.Error("a nil Reporter has an Observer")
	}
	for _, name := range []string{"a", "b"} {
		var err error
		if reporter, err = ctrlkit.NewReporter(ctrlkit.ReporterOptions{Metrics: registry}); err != nil {
			t.Fatal(err)
		}
		reporter.Observer(nil).Observe(t.Context(), router.Event{
			Owner: ownership.Owner{Name: name}, Want: want, Routes: shifted(15),
			Result: router.Result{Done: true, Changes: diff.Plan{{Action: diff.Update}}},
		})
	}
	expect("trafficshift_router_writes_total", 2)
	expect("trafficshift_canary_percent", 15, 15)
	reporter.Observer(nil).Observe(t.Context(), router.Event{Owner: ownership.Owner{Name: "a"}, Result: router.Result{Done: true}})
	expect("trafficshift_canary_percent", 15)
	expect("trafficshift_router_unfinished_seconds")

	// A second router of one owner has diverted.
	reporter.Observer(nil).Observe(t.Context(), router.Event{
		Owner: ownership.Owner{Name: "b"}, Router: "nginx", Want: want, Routes: shifted(0), Result: router.Result{Reason: router.ReasonDiverted},
	})
	expect("trafficshift_canary_percent", 15, 0)
	expect("trafficshift_router_state", 1, 1)
	if count, err := testutil.GatherAndCount(registry, "trafficshift_router_unfinished_seconds"); count != 1 {
		t.Errorf("%d routers are unfinished: %v", count, err)
	}
	reporter.Forget(client.ObjectKey{Name: "b"})
	expect("trafficshift_canary_percent")
}

func Example() {
	// These are what a router's Apply returned.
	result := router.Result{Reason: router.ReasonNotReady, Message: "Waiting for web-canary to have a ready endpoint.", RequeueAfter: 2 * time.Second}
	var err error

	condition := ctrlkit.Condition("TrafficReady", 1, result, err)
	requeue, err := ctrlkit.Requeue(result, err)
	fmt.Println(condition.Status, condition.Reason, requeue.RequeueAfter, err)
	// Output: False NotReady 2s <nil>
}
