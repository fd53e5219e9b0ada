package routertest

import (
	"context"
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/trafficshift/trafficshift/router"
)

// A Fake has no annotations.
func TestConformance(t *testing.T) {
	Run(t, Harness{New: func(testing.TB) Mesh { return meshOf(NewFake()) }, Features: ^router.Feature(0)})
}

func TestAProviderWithoutRouteNamesIsGivenNone(t *testing.T) {
	Run(t, Harness{Unnamed: true, Features: ^router.Feature(0), New: func(t testing.TB) Mesh {
		mesh := meshOf(NewFake())
		newRouter := mesh.Router
		mesh.Router = func(config Config) (router.Router, error) {
			if len(config.Routes) > 0 {
				t.Errorf("it is given the names %v", config.Routes)
			}
			return newRouter(config)
		}
		return mesh
	}})
}

// editRules plays a writer that is not a router.
func (f *Fake) editRules(edit func(rules []rule) []rule) {
	f.mu.Lock()
	defer f.mu.Unlock()
	table := *f.objects[tableRef()]
	table.Body.Routes = edit(slices.Clone(table.Body.Routes))
	f.put(table)
}

func meshOf(f *Fake) Mesh {
	return Mesh{
		Router: f.Router,
		Sweep:  func(sweep router.Sweep) ([]router.Swept, error) { return f.Sweep(context.Background(), sweep) },
		AddElsewhere: func(feature router.Feature) (router.Backend, error) {
			if feature == router.OtherKinds {
				return router.Backend{Service: "pool", Kind: "InferencePool"}, nil
			}
			return router.Backend{Service: "next", Namespace: "next"}, nil
		},
		AddRoute: func(route Route) error {
			f.editRules(func(rules []rule) []rule { return slices.Insert(rules, 0, ruleFor(route)) })
			return nil
		},
		SetTimeout: func(route string, timeout time.Duration) error {
			f.editRules(func(rules []rule) []rule {
				rules[slices.IndexFunc(rules, func(r rule) bool { return r.Name == route })].Timeout = timeout
				return rules
			})
			return nil
		},
		SetReady: func(name string, ready bool) error {
			health := map[bool]router.Health{true: router.Ready, false: router.Empty}[ready]
			f.SetHealth(router.Backend{Service: name}, health)
			f.SetHealth(router.Backend{Revision: version(name)}, health)
			return nil
		},
		EditRecords: func(edit func(string) string) error {
			for _, stored := range f.objects {
				o := *stored
				for id, mark := range stored.Marks.Claims {
					mark.Record = edit(mark.Record)
					o.Marks = o.Marks.Claim(id, mark)
				}
				f.put(o)
			}
			return nil
		},
		Send: func(request Request) (Reply, error) { return f.Send(request), nil },
		Destinations: func() (map[string]string, error) {
			all := map[string]string{"v1": "v1", "v2": "v2", "v3": "v3", "web": ""}
			for ref, o := range f.objects {
				if selected := o.Body.Revision["version"]; selected != "" {
					all[ref.Name] = selected
				}
			}
			return all, nil
		},
		Objects: func() (map[string]string, error) {
			all := map[string]string{}
			for ref, o := range f.objects {
				data, err := json.Marshal(o.Body)
				if err != nil {
					return nil, err
				}
				for _, claim := range sortedClaims(o) {
					data = append(data, claim...)
				}
				all[ref.String()] = string(data)
			}
			return all, nil
		},
	}
}

func sortedClaims(o *object) (claims []string) {
	for id, mark := range o.Marks.Claims {
		claims = append(claims, id+mark.Label+mark.Record)
	}
	slices.Sort(claims)
	return claims
}
