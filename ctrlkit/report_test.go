package ctrlkit_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/events"

	"github.com/trafficshift/trafficshift/ctrlkit"
	"github.com/trafficshift/trafficshift/router"
)

// notes is where client-go's broadcaster sends Events, once it has merged them.
type notes chan string

func (n notes) Create(_ context.Context, event *eventsv1.Event) (*eventsv1.Event, error) {
	n <- event.Note
	return event, nil
}

func (n notes) Update(ctx context.Context, event *eventsv1.Event) (*eventsv1.Event, error) {
	return n.Create(ctx, event)
}

func (n notes) Patch(ctx context.Context, event *eventsv1.Event, _ []byte) (*eventsv1.Event, error) {
	return n.Create(ctx, event)
}

func TestTwoEventsOfOneReasonCanBothBeRead(t *testing.T) {
	stored := make(notes, 8)
	broadcaster := events.NewBroadcaster(stored)
	defer broadcaster.Shutdown()
	if err := broadcaster.StartRecordingToSinkWithContext(t.Context()); err != nil {
		t.Fatal(err)
	}
	reporter, err := ctrlkit.NewReporter(ctrlkit.ReporterOptions{Events: broadcaster.NewRecorder(scheme.Scheme, "test"), Metrics: prometheus.NewRegistry()})
	if err != nil {
		t.Fatal(err)
	}
	observer := reporter.Observer(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}})
	for _, message := range []string{"first", "second"} {
		observer.Observe(t.Context(), router.Event{Err: &router.Error{Kind: router.ErrInvalid, Message: message}})
		select {
		case note := <-stored:
			if !strings.Contains(note, message) {
				t.Errorf("the %s Event says %q", message, note)
			}
		case <-time.After(time.Minute):
			t.Fatal("no Event was stored")
		}
	}
}
