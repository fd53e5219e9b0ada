package scenario

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/trafficshift/trafficshift/router"
)

// In these scenarios the API server answers slowly or never, or something else answers in its stead.

// They are not for nginx, on which two Ingresses for one Service share their split.
func hangScenarios() []func(*World, Mesh) {
	return []func(*World, Mesh){aHangingObjectDelaysNoOther, aHeldLockDelaysNoAbort, aHangingMemberDelaysNoOther}
}

func istioSlowServerScenarios() []func(*World) {
	return []func(*World){aWaitBeginsWhenItsWriteLands, aDrainBeginsWhenItsWriteLands, aRequestHasATimeLimit, aRouteOutsideTheCacheKeepsTheClone}
}

func plainAnswer(status int, header http.Header) *http.Response {
	return &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(strings.NewReader(http.StatusText(status)))}
}

func aProxys404IsNoAbsence(w *World, m Mesh) {
	before := plain(w, m, "shared")
	w.Shift(w.Router(m), Clones("v1", "v2", 50))
	for _, isBroken := range []func(path string) bool{
		func(string) bool { return true },
		func(path string) bool { return path != "/apis" },
		func(path string) bool { return strings.HasPrefix(path, "/api/") },
		func(path string) bool { return strings.Contains(path, strings.ToLower(m.Kind)) },
	} {
		w.Fault = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
			if isBroken(request.URL.Path) {
				return plainAnswer(http.StatusNotFound, http.Header{"Content-Type": {"text/plain"}}), nil
			}
			return send()
		}
		w.Advance(time.Minute)
		result, err := w.Router(m).Finalize(w.Context())
		w.Check(errors.Is(err, router.ErrRetry) && !errors.Is(err, router.ErrUnsupported) && !result.Done, "got %+v, %v", result, err)
	}
	w.Fault = nil
	w.Restores(w.Router(m), before)
}

// throttle answers the next write of a kind with 429 for six seconds, which client-go sits out.
func (w *World) throttle(kind string, losesReply bool) {
	left := 3
	w.Fault = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if !isWriteTo(request, kind) || left < 0 {
			return send()
		}
		if left--; left >= 0 {
			w.Advance(2 * time.Second)
			return plainAnswer(http.StatusTooManyRequests, http.Header{"Retry-After": {"0"}}), nil
		}
		response, err := send()
		if err == nil && losesReply {
			return nil, errors.Join(http.ErrHandlerTimeout, response.Body.Close())
		}
		return response, err
	}
}

// The watchdog sees to it that nothing gains traffic early, or is removed early.
func aWaitBeginsWhenItsWriteLands(w *World) {
	w.Create(dr("host: shared"))
	before := plain(w, Meshes()[0], "shared")
	for _, mishap := range []struct{ restarts, losesReply bool }{{false, false}, {true, false}, {false, true}} {
		w.throttle("DestinationRule", mishap.losesReply)
		result, err := w.Istio().Apply(w.Context(), Subsets("v1", "v2", 50))
		w.Check(mishap.losesReply || err == nil && result.RequeueAfter == router.DefaultSettle, "got %+v, %v", result, err)
		if w.Advance(time.Second); mishap.restarts {
			w.Restart()
		}
		w.Shift(w.Istio(), Subsets("v1", "v2", 50))
		w.Restores(w.Istio(), before)
	}
}

func aDrainBeginsWhenItsWriteLands(w *World) {
	plain(w, Meshes()[0], "web")
	w.Shift(w.Istio(), Hosts(50))
	w.throttle("VirtualService", false)
	result, err := w.Istio().Apply(w.Context(), only("web"))
	w.Check(err == nil && result.Reason == router.ReasonDraining && result.RequeueAfter == router.DefaultSettle, "got %+v, %v", result, err)
	w.Advance(router.DefaultSettle)
	result, err = w.Istio().Apply(w.Context(), only("web"))
	w.Check(err == nil && result.Done, "a settling time later, it gets %+v, %v", result, err)
}

func aRequestHasATimeLimit(w *World) {
	plain(w, Meshes()[0], "web")
	w.Fault = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		deadline, has := request.Context().Deadline()
		w.Check(has && time.Until(deadline) <= 30*time.Second, "%s has the deadline %v", request.URL, deadline)
		return send()
	}
	w.Shift(w.Istio(), Hosts(10, toCanary()))

	w.Config = rest.CopyConfig(w.Config)
	w.Config.Timeout = 50 * time.Millisecond
	w.Restart()
	w.hang(func(*http.Request) bool { return true })
	w.fails(w.Istio(), Hosts(20), router.ErrRetry)
}

// hang has some requests get no answer. The channel is closed by the first.
func (w *World) hang(hangs func(*http.Request) bool) <-chan struct{} {
	hanging, begin := context.WithCancel(w.Context())
	w.Fault = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if !hangs(request) {
			return send()
		}
		begin()
		<-request.Context().Done()
		return nil, request.Context().Err()
	}
	return hanging.Done()
}

// whileHanging makes a call that is to hang, and ends it once an object is back on stable.
func (w *World) whileHanging(object string, call func(context.Context) (router.Result, error)) {
	w.Helper()
	ctx, cancel := context.WithCancel(w.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = call(ctx)
	}()
	defer func() { cancel(); <-ended }()
	for deadline := time.Now().Add(20 * time.Second); w.whereIn(object, Get("/")) != "v1=100"; time.Sleep(100 * time.Millisecond) {
		w.Check(time.Now().Before(deadline), "%s waits for the request that hangs", object) // That ends after 30 seconds.
	}
}

func aHangingObjectDelaysNoOther(w *World, m Mesh) {
	w.Create(m.Object("first", m.Rule("", "", "web")))
	plain(w, m, "web")
	r := w.Router(m, alsoOn("first"))
	for _, c := range []struct {
		method string
		call   func(context.Context) (router.Result, error)
	}{
		{http.MethodPut, func(ctx context.Context) (router.Result, error) { return r.Apply(ctx, only("web")) }},
		{http.MethodGet, func(ctx context.Context) (router.Result, error) { return r.Finalize(ctx) }},
	} {
		w.Fault = nil
		w.Shift(r, Hosts(50))
		w.hang(func(request *http.Request) bool {
			return request.Method == c.method && strings.HasSuffix(request.URL.Path, "/first")
		})
		w.whileHanging("web", c.call)
	}
}

func aHeldLockDelaysNoAbort(w *World, m Mesh) {
	w.Create(m.Object("first", m.Rule("", "", "web")))
	plain(w, m, "web")
	r := w.Router(m, alsoOn("first"))
	w.Shift(r, Hosts(50))
	hanging := w.hang(func(request *http.Request) bool {
		return request.Method == http.MethodPut && strings.HasSuffix(request.URL.Path, "/first")
	})
	w.whileHanging("web", func(ctx context.Context) (router.Result, error) {
		stepped := make(chan struct{})
		go func() {
			defer close(stepped)
			_, _ = r.Apply(ctx, Hosts(60))
		}()
		defer func() { <-stepped }()
		<-hanging
		return r.Apply(ctx, only("web"))
	})
}

func aHangingMemberDelaysNoOther(w *World, m Mesh) {
	w.Create(m.Object("first", m.Rule("", "", "web")))
	plain(w, m, "web")
	first := w.Router(m, func(s *Setup) { s.Objects, s.Settings.Name = []string{"first"}, "first" })
	both, err := router.Combine(router.Member{Name: "first", Router: first}, router.Member{Name: "second", Router: w.Router(m)})
	w.Must(err)
	w.Shift(both, Hosts(50))
	w.hang(func(request *http.Request) bool { return strings.HasSuffix(request.URL.Path, "/first") })
	w.whileHanging("web", func(ctx context.Context) (router.Result, error) { return both.Apply(ctx, only("web")) })
}
