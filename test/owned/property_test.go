package owned_test

import (
	"fmt"
	"maps"
	"math/rand"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trafficshift/trafficshift/owned"
)

// party is an owner, with the objects in which it has a key.
type party struct {
	config owned.Config
	has    map[string]string
}

// Two owners and a stranger edit three ConfigMaps in any order, under the real garbage collector. The first was there before the owners.
func TestAnyOrderOfEditsLosesAndLeavesNothing(t *testing.T) {
	for seed := range int64(16) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			w, r, names := newWorld(t, home), rand.New(rand.NewSource(seed)), []string{"theirs", "one", "two"}
			w.create(configMap("theirs", "stranger", "0"))
			strangers, cluster := map[string]string{"theirs": "0"}, w.connect()
			setOf := func(p *party) owned.Set {
				set, err := owned.New(cluster, p.config)
				w.must(err)
				return set
			}
			var parties [2]*party
			var history []string
			for step := range 24 {
				who, value := r.Intn(2), fmt.Sprint(step)
				if parties[who] == nil {
					parties[who] = &party{owned.Config{Owner: w.newOwner("owner-" + value), Adopt: true}, nil}
				}
				p := parties[who]
				switch draw := r.Intn(8); {
				case draw < 4:
					var objects []runtime.Object
					p.has = map[string]string{}
					for _, name := range names {
						if r.Intn(3) > 0 {
							p.has[name], objects = value, append(objects, configMap(name, p.config.Owner.Name, value))
						}
					}
					history = append(history, fmt.Sprint(p.config.Owner.Name, " applies ", p.has))
					w.apply(setOf(p), objects...)
					w.expectNoOp(setOf(p), objects...)
				case draw < 6:
					if live := get[corev1.ConfigMap](w, names[r.Intn(3)]); live != nil {
						live.Data = map[string]string{"stranger": value}
						if err := home.Client.Patch(t.Context(), live, client.Merge, client.FieldOwner("stranger")); client.IgnoreNotFound(err) != nil {
							t.Fatal(err)
						}
						strangers[live.Name], history = value, append(history, "a stranger edits "+live.Name)
					}
				default:
					// An owner's finalizer may come after its deletion, as when it is forced and the set is swept.
					history, parties[who] = append(history, fmt.Sprint(p.config.Owner.Name, " goes, first ", draw == 6)), nil
					if draw == 6 {
						w.remove(p.config.Owner)
					}
					if w.finalize(setOf(p)); draw != 6 {
						w.remove(p.config.Owner)
					}
				}
				for _, name := range names {
					want := map[string]string{}
					for _, p := range parties {
						if p != nil && p.has[name] != "" {
							want[p.config.Owner.Name] = p.has[name]
						}
					}
					isUsed, live := len(want) > 0, get[corev1.ConfigMap](w, name)
					if !isUsed && name != "theirs" {
						delete(strangers, name)
					} else if strangers[name] != "" {
						want["stranger"] = strangers[name]
					}
					if (live == nil) != (len(want) == 0) || live != nil && (!maps.Equal(live.Data, want) || hasMarks(live) != isUsed) {
						t.Fatalf("%s is %v, want %v, after\n%s", name, live, want, strings.Join(history, "\n"))
					}
				}
			}
		})
	}
}
