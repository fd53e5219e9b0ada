package appmesh_test

import (
	"bytes"
	"compress/flate"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/trafficshift/trafficshift/internal/ptr"

	sdk "github.com/aws/aws-sdk-go-v2/service/appmesh"
	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"

	"github.com/trafficshift/trafficshift/appmesh"
	"github.com/trafficshift/trafficshift/appmesh/appmeshtest"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/routertest"
)

func TestConformance(t *testing.T) {
	routertest.Run(t, routertest.Harness{
		New: newEmulated,
		Features: router.Weights | router.HeaderMatch | router.HeaderPattern | router.CookieMatch | router.QueryMatch |
			router.PathMatch | router.PathRegex | router.MethodMatch,
		Unversioned: true,
		Generated:   "made",
	})
}

// emulated is the suite's Mesh: virtual router web, and a node for each Service.
type emulated struct {
	*world
	// priority is that of the first route.
	priority int32
	empty    map[string]bool
}

func newEmulated(t testing.TB) routertest.Mesh {
	m := &emulated{world: emptyWorld(t.(*testing.T)), priority: 900, empty: map[string]bool{}}
	m.addMesh()
	m.addNodes("v1", "v2", "v3", "web")
	m.addRouter("web", nil)
	m.tagWeb("team", "shop")
	return routertest.Mesh{
		Router: m.newRouter, EditRecords: m.editRecords, Send: m.send, Destinations: m.destinations,
		Sweep: func(sweep router.Sweep) ([]router.Swept, error) {
			return appmesh.Sweep(m.Context(), m.client, appmesh.Scope{Mesh: mesh}, sweep)
		},
		AddRoute: func(route routertest.Route) error {
			var targets []types.WeightedTarget
			for _, node := range slices.Sorted(maps.Keys(route.To)) {
				targets = append(targets, to(node, int32(route.To[node])))
			}
			m.priority -= 100
			m.addRoute("web", route.Name, ranked(m.priority, timed(int64(route.Timeout.Seconds()), prefix(route.Path, targets...))))
			return nil
		},
		SetTimeout: func(route string, timeout time.Duration) error {
			spec := timed(int64(timeout.Seconds()), m.route(route))
			_, err := m.client.UpdateRoute(m.Context(), &sdk.UpdateRouteInput{MeshName: ptr.To(mesh), VirtualRouterName: ptr.To("web"), RouteName: &route, Spec: &spec})
			return err
		},
		SetReady: func(version string, ready bool) error { m.empty[version] = !ready; return nil },
		Objects:  func() (map[string]string, error) { return m.state(), nil },
	}
}

// announcing calls a function before each write.
type announcing struct {
	sdk.HTTPClient
	beforeWrite func() error
}

func (a announcing) Do(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet {
		if err := a.beforeWrite(); err != nil {
			return nil, err
		}
	}
	return a.HTTPClient.Do(request)
}

func (m *emulated) newRouter(config routertest.Config) (router.Router, error) {
	// App Mesh knows nothing of endpoints, so readiness is the embedder's.
	config.Settings.Readiness = router.ReadinessFunc(func(_ context.Context, probe router.Probe) (router.Health, error) {
		if m.empty[selectedBy(probe.Backend.Service)] {
			return router.Empty, nil
		}
		return router.Ready, nil
	})
	client := m.Client(account, func(o *sdk.Options) { o.HTTPClient = announcing{o.HTTPClient, config.BeforeWrite} })
	return appmesh.New(client, appmesh.Config{
		Owner: config.Owner, Mesh: mesh, Settings: config.Settings, VirtualNodes: generatedNodes("made"),
		VirtualRouters: []appmesh.VirtualRouter{{Name: "web", Routes: config.Routes}},
	})
}

func selectedBy(node string) string {
	return map[string]string{"v1": "v1", "v2": "v2", "v3": "v3", "made": "v2"}[node]
}

func (m *emulated) destinations() (map[string]string, error) {
	all := map[string]string{}
	for path := range m.Dump() {
		if node, is := strings.CutPrefix(path, mesh+"/virtualNode/"); is {
			all[node] = selectedBy(node)
		}
	}
	return all, nil
}

func (m *emulated) send(r routertest.Request) (reply routertest.Reply, _ error) {
	name, targets, err := m.Resolve(mesh, "web", appmeshtest.Request{Method: r.Method, Path: r.Path, Headers: r.Headers, Query: r.Query})
	if err != nil {
		return reply, err
	}
	for _, target := range targets {
		reply.Shares = append(reply.Shares, routertest.Share{Destination: target.Node, Percent: target.Percent})
	}
	if timeout := m.route(name).HttpRoute.Timeout; timeout != nil {
		reply.Timeout = time.Duration(*timeout.PerRequest.Value) * time.Second
	}
	return reply, nil
}

// editRecords reads and writes the tags of the virtual router as "<count>:<base64 of deflate>".
func (m *emulated) editRecords(edit func(string) string) error {
	stored := m.tags(mesh + "/virtualRouter/web")
	for key, first := range stored {
		claim, is := strings.CutSuffix(key, ".0")
		if !is {
			continue
		}
		head, text, _ := strings.Cut(first, ":")
		count, err := strconv.Atoi(head)
		for i := 1; i < count; i++ {
			text += stored[fmt.Sprint(claim, ".", i)]
		}
		record, readErr := io.ReadAll(flate.NewReader(base64.NewDecoder(base64.RawStdEncoding, strings.NewReader(text))))
		var packed bytes.Buffer
		w, _ := flate.NewWriter(&packed, flate.DefaultCompression)
		_, writeErr := io.WriteString(w, edit(string(record)))
		if err := errors.Join(err, readErr, writeErr, w.Close()); err != nil {
			return err
		}
		chunks := slices.Collect(slices.Chunk([]byte(base64.RawStdEncoding.EncodeToString(packed.Bytes())), 250))
		chunks[0] = fmt.Appendf(nil, "%d:%s", len(chunks), chunks[0])
		for i, chunk := range chunks {
			m.tagWeb(fmt.Sprint(claim, ".", i), string(chunk))
		}
	}
	return nil
}
