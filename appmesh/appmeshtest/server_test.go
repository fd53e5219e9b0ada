package appmeshtest_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/trafficshift/trafficshift/internal/ptr"

	"github.com/aws/aws-sdk-go-v2/service/appmesh"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/trafficshift/trafficshift/appmesh/appmeshtest"
)

func TestFaults(t *testing.T) {
	for name, want := range map[string]struct{ status, attempts int }{
		"BadRequest": {400, 1}, "LimitExceeded": {400, 3}, "AccessDenied": {403, 1}, "Forbidden": {403, 1},
		"NotFound": {404, 1}, "Conflict": {409, 1}, "ResourceInUse": {409, 1}, "TooManyRequests": {429, 3},
		"InternalServerError": {500, 3}, "ServiceUnavailable": {503, 3},
	} {
		t.Run(name, func(t *testing.T) {
			s := appmeshtest.NewServer()
			s.Intercept(func(appmeshtest.Call) appmeshtest.Fault { return appmeshtest.Fault{Code: name + "Exception"} })
			s.AfterWrite(func(c appmeshtest.Call) { t.Errorf("AfterWrite ran for %v", c) })
			// Enough failures to drain the SDK's default retry budget.
			const rounds = 60
			c := s.Client(owner)
			for range rounds {
				out, err := c.CreateMesh(t.Context(), &appmesh.CreateMeshInput{MeshName: ptr.To("m")})
				var response *smithyhttp.ResponseError
				ok := errors.As(err, &response)
				if !ok || code(out, err) != name || response.HTTPStatusCode() != want.status {
					t.Fatalf("got %v, want status %d", err, want.status)
				}
			}
			equal(t, len(s.Calls()), rounds*want.attempts)
			equal(t, len(s.Dump()), 0)
		})
	}
}

func TestLostReplyIsReplayed(t *testing.T) {
	f := setup(t)
	writes := 0
	f.AfterWrite(func(c appmeshtest.Call) {
		writes++
		equal(t, f.Dump()["m/virtualNode/"+c.Name] != nil, true)
	})
	f.Intercept(func(appmeshtest.Call) appmeshtest.Fault {
		f.Intercept(nil)
		return appmeshtest.Fault{Code: "ServiceUnavailableException", Applied: true}
	})
	before := len(f.Calls())
	f.want("", f.node("c"))
	equal(t, len(f.Calls())-before, 2)
	f.want("Conflict", f.node("c"))
	equal(t, writes, 1)
}

func TestInterceptCanWrite(t *testing.T) {
	f := setup(t)
	f.Intercept(func(c appmeshtest.Call) appmeshtest.Fault {
		if c.Operation == "UpdateVirtualNode" {
			f.want("", f.deleteNode(c.Name))
		}
		return appmeshtest.Fault{}
	})
	f.want("NotFound", f.updateNode("a"))
}

func TestCancellation(t *testing.T) {
	for _, applied := range []bool{false, true} {
		f := setup(t)
		ctx, cancel := context.WithCancel(f.ctx)
		if applied {
			f.AfterWrite(func(appmeshtest.Call) { cancel() })
		} else {
			f.Intercept(func(appmeshtest.Call) appmeshtest.Fault { cancel(); return appmeshtest.Fault{} })
		}
		_, err := f.c.CreateMesh(ctx, &appmesh.CreateMeshInput{MeshName: ptr.To("other")})
		equal(t, errors.Is(err, context.Canceled), true)
		equal(t, f.Dump()["other"] != nil, applied)
		cancel()
	}
}

func TestConcurrentUse(t *testing.T) {
	f := setup(t)
	var wg sync.WaitGroup
	for i := range 20 {
		wg.Add(1)
		go func() {
			defer wg.Done()
			f.want("", f.updateNode("a", on("http", 80)), f.route(fmt.Sprint(i), httpRoute("/", to("a", 1))), f.tag(f.arn("a"), fmt.Sprint(i), ""))
			f.resolves(request{}, "[{a 80 100}]")
			f.Dump()
		}()
	}
	wg.Wait()
	equal(t, *must(f.describeNode("a")).VirtualNode.Metadata.Version, 21)
	equal(t, len(must(f.listTags(f.arn("a"))).Tags), 20)
}

func TestOverASocket(t *testing.T) {
	f := setup(t)
	ts := httptest.NewServer(f.Server)
	defer ts.Close()
	f.c = f.Client(owner, func(o *appmesh.Options) { o.BaseEndpoint, o.HTTPClient = &ts.URL, ts.Client() })
	f.want("", f.node("c:%?é"), code(f.describeNode("c:%?é")))
	f.want("NotFound", code(f.describeNode("d")))
	f.want("Forbidden", f.as("nobody").mesh())
}

func TestMalformedRequests(t *testing.T) {
	f := setup(t)
	const routes = "/v20190125/meshes/m/virtualRouter/r/routes"
	for _, c := range []struct {
		path, body string
		status     int
	}{
		{"/", "", 404},
		{"/v20190125/", "", 404},
		{"/v20190125/meshes/m/routes", "", 404},
		{routes + "/x/y", "", 404},
		{routes, "{", 400},
		{routes, `{"routeName":"x"}`, 400},
		{routes, `{"routeName":"x","spec":[]}`, 400},
		{routes, `{"routeName":"x","spec":{"tcpRoute":{}}}`, 400},
		{routes + "?meshOwner=1", "", 400},
		{"/v20190125/meshes/m/virtualServices", `{"virtualServiceName":"s","spec":{"provider":{}}}`, 400},
	} {
		r := httptest.NewRequest(http.MethodPut, c.path, strings.NewReader(c.body))
		r.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential="+owner+"/")
		w := httptest.NewRecorder()
		f.ServeHTTP(w, r)
		if w.Code != c.status {
			t.Errorf("PUT %s %s = %d %s, want %d", c.path, c.body, w.Code, w.Body, c.status)
		}
	}
}
