package routertest

import (
	"crypto/rand"
	"errors"
	"strings"

	"github.com/trafficshift/trafficshift/router"
)

// The scenario of GuardsStay.

func policyStays(t *trial) {
	// Some policies are looked for in the whole cluster, which meshes may share.
	guarded := route("shop", "v1")
	guarded.Name += "-" + strings.ToLower(rand.Text()[:8])
	t.start(guarded)
	if t.mesh.AttachPolicy == nil {
		t.Skip("the Mesh has no AttachPolicy")
	}
	t.must(t.mesh.AttachPolicy(guarded.Name))
	r := t.router("a")
	for _, f := range t.features() {
		if t.lacks(f.needs) {
			continue
		}
		t.inspect = func() {
			if reply := t.send(f.request); !reply.HasPolicy {
				t.Fatalf("with %s, %+v escapes the route's policy", f.needs, f.request)
			}
		}
		// Weights alone need no other route, so there is no cause to refuse them.
		if _, err := r.Plan(t.Context(), f.want); errors.Is(err, router.ErrUnsupported) && f.needs != router.Weights {
			t.refuses(applying(r, f.want), router.ErrUnsupported)
			continue
		}
		t.apply(r, f.want)
		t.finalize(r)
	}
}
