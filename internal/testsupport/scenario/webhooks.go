package scenario

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// In these scenarios the server stores something else than it is sent.

func webhookScenarios() []func(*World, Mesh) {
	return []func(*World, Mesh){aWeightThatIsHeldIsAnError, aStampOnEveryWriteIsAccepted, aDroppedRecordIsAnError, aSelectorThatIsHeldIsAnError}
}

func istioWebhookScenarios() []func(*World) {
	return []func(*World){aHeaderOnEachRouteIsAccepted, aDroppedSubsetIsAnError}
}

// Webhook has each object that is written from now on changed by mutate, in place of any earlier function.
func (w *World) Webhook(mutate func(object kube.Tree)) {
	if earlier := w.webhook.Swap(&mutate); earlier == nil && w.Admit != nil {
		w.Must(w.Admit(w.Context(), w.Namespace, func(object kube.Tree) { (*w.webhook.Load())(object) }))
	}
}

func rewriteBody(request *http.Request, mutate func(object kube.Tree)) error {
	var object kube.Tree
	if err := json.NewDecoder(request.Body).Decode(&object); err != nil {
		return err
	}
	mutate(object)
	data, err := json.Marshal(object)
	request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(data)), int64(len(data))
	return err
}

func leaveAlone(kube.Tree) {}

// expectUndone applies want until it fails, and checks that it goes on doing so without a write.
func (w *World) expectUndone(r router.Router, want router.Traffic, field string) {
	w.Helper()
	w.Writes()
	var err error
	for calls := 0; err == nil && calls < 4; calls++ {
		var result router.Result
		result, err = r.Apply(w.Context(), want)
		w.Check(!result.Done, "it is Done:\n%s", w.Snapshot())
		w.Advance(result.RequeueAfter)
	}
	var refusal *router.Error
	isTyped := errors.As(err, &refusal)
	writes := w.Writes()
	w.Check(isTyped && errors.Is(err, router.ErrRejected) && strings.Contains(refusal.Field, field) && len(writes) <= 4, "got %v after %v", err, writes)
	for range 2 {
		w.Advance(time.Hour)
		w.Refuses(r, want, router.ErrRejected, field)
	}
}

// holdWeight keeps the canary at no more than 20, wherever a route or an annotation gives it a weight.
func holdWeight(value any) {
	if annotations := jsontree.Map(value, "metadata", "annotations"); annotations[canaryAnnotation+"-weight"] != nil {
		total, _ := strconv.Atoi(jsontree.String(annotations, canaryAnnotation+"-weight-total"))
		weight, _ := strconv.Atoi(jsontree.String(annotations, canaryAnnotation+"-weight"))
		annotations[canaryAnnotation+"-weight"] = strconv.Itoa(min(weight, max(total, 100)/5))
	}
	isCanarys := jsontree.String(value, "name")+jsontree.String(value, "destination", "host") == "web-canary"
	if weight, _ := jsontree.Number(value, "weight"); isCanarys && weight > 20 {
		jsontree.Map(value)["weight"] = 20
	}
	for _, inner := range jsontree.Map(value) {
		holdWeight(inner)
	}
	for _, item := range jsontree.List(value) {
		holdWeight(item)
	}
}

func aWeightThatIsHeldIsAnError(w *World, m Mesh) {
	before := plain(w, m, "web")
	w.Webhook(func(object kube.Tree) { holdWeight(object) })
	w.Shift(w.Router(m), Hosts(10))
	w.expectUndone(w.Router(m), Hosts(50), "weight")

	w.Scale("v2", 0)
	_, _ = w.Router(m).Apply(w.Context(), Hosts(50)) // Whatever it returns, it has to divert.
	w.Expect("v1=100")
	w.Scale("v2", 1)
	w.Shift(w.Router(m), Hosts(15))
	w.Expect("v1=85 v2=15")
	w.expectUndone(w.Router(m), Hosts(50), "weight")
	w.Restores(w.Router(m), before)
}

func aStampOnEveryWriteIsAccepted(w *World, m Mesh) {
	plain(w, m, "shared")
	var writes atomic.Int64
	w.Webhook(func(object kube.Tree) {
		object["metadata"] = jsontree.With(jsontree.Map(object, "metadata"), strconv.FormatInt(writes.Add(1), 10), "annotations", "acme.io/written")
	})
	for _, want := range []router.Traffic{Clones("v1", "v2", 10), Clones("v1", "v2", 50, toCanary()), Clones("v2", "", 0)} {
		w.Shift(w.Router(m), want)
		w.Advance(time.Hour)
		w.Restart()
		again := w.Shift(w.Router(m), want)
		w.Check(len(again.Changes) == 0, "a new process wrote:\n%s", again.Changes)
	}
	w.Expect("v2=100")
	w.Finalize(w.Router(m))
	w.hasNoClaims()
	w.Check(writes.Load() < 40, "the rollout took %d writes", writes.Load())
}

func aDroppedRecordIsAnError(w *World, m Mesh) {
	plain(w, m, "web")
	w.Webhook(func(object kube.Tree) {
		maps.DeleteFunc(jsontree.Map(object, "metadata", "annotations"), func(key string, _ any) bool { return strings.HasPrefix(key, ownership.KeyPrefix) })
	})
	w.expectUndone(w.Router(m), Hosts(10), ownership.KeyPrefix)
	_, _ = w.Router(m).Apply(w.Context(), only("web")) // Its record is dropped too, but it has to take effect.
	w.Expect("v1=100")
	w.Webhook(leaveAlone)
	w.Shift(w.Router(m), Hosts(20))
	w.Expect("v1=80 v2=20")
}

func aSelectorThatIsHeldIsAnError(w *World, m Mesh) {
	before := plain(w, m, "shared")
	w.Webhook(func(object kube.Tree) { delete(jsontree.Map(object, "spec", "selector"), "version") })
	w.expectUndone(w.Router(m), Clones("v1", "v2", 10), "selector")
	w.Check(w.Get("Service", "shared-canary") == nil, "a clone is made although the pin has failed")
	w.Restores(w.Router(m), before)
}

func aHeaderOnEachRouteIsAccepted(w *World) {
	m := Meshes()[0]
	w.Webhook(func(object kube.Tree) {
		for _, route := range jsontree.List(object, "spec", "http") {
			jsontree.Map(route)["headers"] = kube.Tree{"response": kube.Tree{"set": kube.Tree{"x-route": jsontree.String(route, "name")}}}
			for _, entry := range jsontree.List(route, "route") {
				jsontree.Map(entry)["headers"] = kube.Tree{"response": kube.Tree{"set": kube.Tree{"x-host": jsontree.String(entry, "destination", "host")}}}
			}
		}
	})
	w.Create(m.Object("web", m.Rule("main", "", "web")))
	for _, percent := range []float64{10, 50} {
		w.Shift(w.Istio(), Hosts(percent, toCanary()))
		w.Advance(time.Hour)
		w.Restart()
		again := w.Shift(w.Istio(), Hosts(percent, toCanary()))
		w.Check(len(again.Changes) == 0, "a new process wrote:\n%s", again.Changes)
	}
	w.Expect("v1=50 v2=50")
	w.Finalize(w.Istio())
	w.Expect("v1=100", Get("/"), marked("/"))
}

func aDroppedSubsetIsAnError(w *World) {
	w.Create(dr("host: shared"))
	before := plain(w, Meshes()[0], "shared")
	w.Webhook(func(object kube.Tree) { delete(jsontree.Map(object, "spec"), "subsets") })
	w.expectUndone(w.Istio(), Subsets("v1", "v2", 10), "subsets")
	w.Restores(w.Istio(), before)
}
