package scenario

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trafficshift/trafficshift/internal/ptr"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

var store = flag.String("store", "", "write this version's objects to a new directory of this name under testdata")

// midRollout has a record use as many fields of a directory's format as one can.
func midRollout(s script, directory string) router.Traffic {
	want := s.steps[0]
	want.Canaries = slices.Clone(want.Canaries)
	want.Canaries[0].Percent, want.Canaries[0].MatchPercent = 0.5, ptr.To(50.0)
	want.Canaries[0].Mirror, want.Canaries[0].RequestHeaders.Set = &router.Mirror{Percent: 1}, map[string]string{"a": "b"}
	want.Sticky = &router.Sticky{Cookie: "side"}
	if filepath.Base(directory) != "format-1" {
		want.Stable.Kind, want.Canaries[0].Namespace, want.Canaries[0].RequestHeaders.Set["Host"] = "Service", "faults", "next.example"
		want.Sticky = &router.Sticky{Cookie: "side", Secure: true, SameSite: "Lax", Domain: "shop.example", Path: "/shop"}
	}
	return want
}

func storedFile(directory string, s script) string {
	return filepath.Join(directory, strings.ToLower(strings.ReplaceAll(s.name, " ", "-"))+".json")
}

// The files under testdata are what releases left on users' objects. They are never rewritten.
func TestStoredObjectsOpenWhole(t *testing.T) {
	for _, s := range scripts() {
		w, m := NewWorld(t, InMemory(), "faults"), Meshes()[0]
		if s.setup(w); strings.HasPrefix(s.name, "Gateway") {
			m = Meshes()[1]
		}
		where := "v1=99.5 v2=0.5"
		if w.Get(m.Kind, "web") != nil {
			w.Create(m.Object("web", m.Rule("", "", "shared=80", "legacy=20")))
			where = "old=20 v1=79.6 v2=0.4"
		}
		before := w.Snapshot()
		if *store != "" {
			w.Shift(s.router(w), s.steps[2])
			w.Shift(s.router(w), midRollout(s, *store))
			w.Must(os.MkdirAll(filepath.Join("testdata", *store), 0o750))
			w.Must(os.WriteFile(storedFile(filepath.Join("testdata", *store), s), []byte(save(w).objects+"\n"), 0o600))
		}
		directories, err := filepath.Glob("testdata/format-*")
		w.Check(err == nil && len(directories) > 0, "there are no stored objects: %v", err)
		for _, directory := range directories {
			objects, err := os.ReadFile(storedFile(directory, s))
			w.Must(err)
			w := restore(t, checkpoint{string(objects), time.Hour})
			seen, err := s.router(w).Observe(t.Context())
			w.Check(err == nil && seen.Asked != nil && seen.Asked.Equal(midRollout(s, directory)), "%s: observed %+v, %v", directory, seen, err)
			checkStaysAsItIs(w, s, midRollout(s, directory), directory)
			w.Expect(where)
			w.Restores(s.router(w), before)

			for _, next := range []router.Traffic{s.steps[1], {Stable: s.steps[0].Stable}} {
				w := restore(t, checkpoint{string(objects), time.Hour})
				fresh := NewWorld(t, InMemory(), "faults")
				if s.setup(fresh); fresh.Get(m.Kind, "web") != nil {
					fresh.Create(m.Object("web", m.Rule("", "", "shared=80", "legacy=20")))
				}
				checkGoesOnLikeANewRollout(w, fresh, s, next, before)
			}
		}
	}
}

// An ingress provider's objects are stored after each step that leaves something of another sort on them.
func TestStoredIngressObjectsOpenWhole(t *testing.T) {
	for _, s := range ingressScripts() {
		w := NewWorld(t, InMemory(), "faults")
		s.setup(w)
		before := w.Snapshot()
		for step, want := range s.steps[:3] {
			name := fmt.Sprintf("%s-step-%d.json", strings.ToLower(strings.Fields(s.name)[0]), step+1)
			if w.Shift(s.router(w), want); *store != "" {
				w.Must(os.MkdirAll(filepath.Join("testdata", *store), 0o750))
				w.Must(os.WriteFile(filepath.Join("testdata", *store, name), []byte(save(w).objects+"\n"), 0o600))
			}
			files, err := filepath.Glob(filepath.Join("testdata", "format-*", name))
			w.Check(err == nil && len(files) > 0, "%s is not stored: %v", name, err)
			for _, file := range files {
				objects, err := os.ReadFile(file)
				w.Must(err)
				w := restore(t, checkpoint{string(objects), time.Hour})
				checkStaysAsItIs(w, s, want, file)
				w.Restores(s.router(w), before)

				for _, next := range []router.Traffic{s.steps[step+1], {Stable: want.Stable}} {
					fresh := NewWorld(t, InMemory(), "faults")
					s.setup(fresh)
					checkGoesOnLikeANewRollout(restore(t, checkpoint{string(objects), time.Hour}), fresh, s, next, before)
				}
			}
		}
	}
}

// checkStaysAsItIs applies a stored rollout's own Traffic. That writes nothing, unless a route has a copy for all its
// requests, as formats 1 and 2 made for mirrors and edits. One write then moves those to the route itself.
func checkStaysAsItIs(w *World, s script, want router.Traffic, stored string) {
	w.Helper()
	copyForAll, writes := regexp.MustCompile(`trafficshift-\w+-\w+-all`), 0
	// A copy on Traefik has to say its syntax.
	if snapshot := w.Snapshot(); copyForAll.MatchString(snapshot) || strings.Contains(snapshot, "trafficshift:copy") && !strings.Contains(snapshot, "syntax: v3") {
		writes = 1
	}
	if snapshot := w.Snapshot(); strings.Contains(snapshot, "-mirroring") && !strings.Contains(snapshot, "maxBodySize") {
		writes++ // A mirror on Traefik has to bound the bodies that it keeps.
	}
	effect := func() string {
		outcome := w.Route("web", Get("/"))
		return fmt.Sprint(outcome.Destinations, outcome.Mirrors)
	}
	before := effect()
	result := w.Shift(s.router(w), want)
	w.Check(len(result.Drift) == 0 && len(result.Changes) == writes, "%s: %v\n%s", stored, result.Drift, result.Changes)
	w.Check(effect() == before && !copyForAll.MatchString(w.Snapshot()), "%s: requests went to\n%s\nand now to\n%s", stored, before, effect())
}

// checkGoesOnLikeANewRollout takes a stored rollout and a fresh world to the same step, and then finalizes the stored one.
func checkGoesOnLikeANewRollout(stored, fresh *World, s script, next router.Traffic, before string) {
	stored.Helper()
	fresh.Shift(s.router(fresh), next)
	result := stored.Shift(s.router(stored), next)
	stored.Check(len(result.Drift) == 0, "%s: %v", s.name, result.Drift)
	for _, request := range []meshsim.Request{Get("/"), marked("/")} {
		stored.Expect(fresh.Where(request), request)
	}
	stored.Restores(s.router(stored), before)
}

// The release that stored these objects gave 10% to a canary whose pods stable reaches too.
func TestAStoredRolloutThatIsNowRefusedKeepsItsWeightsAndEnds(t *testing.T) {
	objects, err := os.ReadFile("testdata/format-2/istio-overlap.json")
	if err != nil {
		t.Fatal(err)
	}
	w := restore(t, checkpoint{string(objects), time.Hour})
	w.Refuses(w.Istio(), fromShared(20), router.ErrInvalid, "also reaches")
	w.Check(len(w.Shift(w.Istio(), fromShared(10)).Changes) == 0, "the step that it is at is written again")
	w.Expect("old+v1+v2=90 v2=10")
	w.Shift(w.Istio(), fromShared(0))
	w.Expect("old+v1+v2=100")
	w.Restores(w.Istio(), plain(NewWorld(t, InMemory(), "faults"), Meshes()[0], "shared"))
}

// The checksum is made right again, so that the engine meets whatever the decoder lets through.
func FuzzRecord(f *testing.F) {
	key := func(w *World) string { return ownership.KeyPrefix + w.Owner.ClaimID("istio") }
	shifted := func(t T) *World {
		w := NewWorld(t, InMemory(), "shop")
		w.Unwatch()
		w.Create(Meshes()[0].Object("web", Meshes()[0].Rule("", "", "shared=80", "legacy=20")))
		w.Shift(w.Istio(), Subsets("v1", "v2", 0.5, toCanary()))
		return w
	}
	w := shifted(f)
	record := jsontree.String(w.Get("VirtualService", "web"), "metadata", "annotations", key(w))
	record = record[:strings.LastIndex(record, `,"sum"`)]
	for _, edit := range [][2]string{
		{"", ""}, {record, `{"format":3`}, {`"was":{"shared":80}`, `"was":null`}, {`"shared":80`, `"shared":-9`}, {`"shared":80`, `"shared":9223372036854775807`},
		{`"scale":10`, `"scale":-1`}, {`"asked"`, `"other"`}, {`"added":[`, `"added":["shared","legacy",`}, {`"kind":"DestinationRule"`, `"kind":"Secret"`},
	} {
		f.Add(strings.Replace(record, edit[0], edit[1], 1))
	}
	f.Fuzz(func(t *testing.T, text string) {
		w := shifted(t)
		text += `,"sum":"` + jsontree.Seed.Text(text).Short(8) + `"}`
		w.Edit("VirtualService", "web", func(object kube.Tree) { jsontree.Map(object, "metadata", "annotations")[key(w)] = text })
		_, observed := w.Istio().Observe(t.Context())
		_, applied := w.Istio().Apply(t.Context(), Subsets("v1", "v2", 20))
		_, finalized := w.Istio().Finalize(t.Context(), router.Force())
		for _, err := range []error{observed, applied, finalized} {
			w.Check(err == nil || errors.As(err, new(*router.Error)), "an untyped error: %v", err)
		}
		w.Check(len(w.List("Service")) == 4, "a Service of the user's is gone")
	})
}
