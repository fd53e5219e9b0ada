package record_test

import (
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

func sealed(text string) string { return text + `,"sum":"` + jsontree.Seed.Text(text).Short(8) + `"}` }

// oldRecord is one of format 1, of a route to which we added next at 10%, and of a pin that replaced a revision's hash.
const oldRecord = `{"format":1,"owner":{"kind":"Rollout","name":"web","uid":"1"},"router":"istio","provider":"istio",` +
	`"object":{"kind":"VirtualService","namespace":"shop","name":"web"},"strategy":"Shared","proof":"Present",` +
	`"routes":[{"key":7,"shape":1,"was":{"web":80},"added":["web-canary"],"total":80,"wrote":182585245589232}],` +
	`"parts":[{"backend":{"service":"web","revision":{"pod-template-hash":"b"},"pin":true},"displaced":{"pod-template-hash":"a"}}]`

func liveRoute(key record.Digest, web, canary int64) record.LiveRoute {
	return record.LiveRoute{Key: key, Targets: []record.LiveTarget{{Key: "web", Weight: web}, {Key: "legacy", Weight: 20}, {Key: "web-canary", Weight: canary}}}
}

func TestAnOldRecordGetsItsWeightsFromTheLiveRoute(t *testing.T) {
	ours := map[string]int64{"web": 72, "legacy": 20, "web-canary": 8}
	for name, tc := range map[string]struct {
		live []record.LiveRoute
		want map[string]int64
	}{
		"as we left it":  {[]record.LiveRoute{liveRoute(7, 72, 8)}, ours},
		"renamed":        {[]record.LiveRoute{liveRoute(7, 80, 0), liveRoute(8, 72, 8)}, ours},
		"with new ones":  {[]record.LiveRoute{liveRoute(7, 40, 40)}, nil},
		"no longer here": {nil, nil},
	} {
		r, err := record.Decode(web(), "id", sealed(oldRecord))
		if err != nil || !r.NeedsLiveRoutes() {
			t.Fatalf("got %+v, %v", r, err)
		}
		if r.Complete(tc.live); !maps.Equal(r.Routes[0].Weights, tc.want) || r.NeedsLiveRoutes() {
			t.Errorf("%s: got %v", name, r.Routes[0].Weights)
		}
	}
}

func TestAnOldRecordIsRewrittenOnlyToSaySomethingElse(t *testing.T) {
	r, err := record.Decode(web(), "id", sealed(oldRecord))
	if err != nil || len(r.Parts[0].Displaced) > 0 || r.Home != ownership.Present {
		t.Fatalf("got %+v, %v", r, err)
	}
	r.Complete([]record.LiveRoute{liveRoute(7, 72, 8)})
	other := *r
	other.Releasing = true
	if text := encode(t, r); !strings.HasPrefix(text, `{"format":3,`) || !r.SaysTheSame(text) || r.SaysTheSame(encode(t, &other)) {
		t.Errorf("got %s", text)
	}
}

// The checksum is made right, so that any text reaches the migration.
func FuzzDecodeAndMigrate(f *testing.F) {
	for _, edit := range [][2]string{
		{"", ""}, {`"format":1`, `"format":2`}, {`"format":1`, `"format":3`}, {`"routes":[`, `"previous":[null,`}, {`"routes":[`, `"routes":[{"was":null,"scale":10,"rest":1},`},
		{`"total":80`, `"total":-1,"weights":{"web":1},"edited":{"a":"b"}`}, {`"parts"`, `"gain":{"before":{"canaries":[{}]}},"other"`},
	} {
		f.Add(strings.Replace(oldRecord, edit[0], edit[1], 1), int64(72), int64(8))
	}
	f.Fuzz(func(t *testing.T, text string, stable, canary int64) {
		r, err := record.Decode(web(), "id", sealed(text))
		if err != nil {
			if !errors.Is(err, router.ErrRecord) {
				t.Fatalf("an error of another kind: %v", err)
			}
			return
		}
		if r.Complete([]record.LiveRoute{liveRoute(7, stable, canary)}); r.NeedsLiveRoutes() || len(r.Label()) > 63 {
			t.Fatalf("got %+v", r)
		}
		migrated := encode(t, r)
		again, err := record.Decode(web(), "id", migrated)
		if err != nil || again.Format != record.Format || again.NeedsLiveRoutes() || encode(t, again) != migrated {
			t.Fatalf("%s is read back as %+v, %v", migrated, again, err)
		}
	})
}
