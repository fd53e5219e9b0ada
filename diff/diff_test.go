package diff_test

import (
	"encoding/json"
	"errors"
	"slices"
	"testing"

	meshtypes "github.com/aws/aws-sdk-go-v2/service/appmesh/types"
	networking "istio.io/api/networking/v1beta1"
	istiov1beta1 "istio.io/client-go/pkg/apis/networking/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/trafficshift/trafficshift/diff"
)

type tree = map[string]any

// changesAt checks that mutate changes exactly the paths wanted, and nothing when repeated.
func changesAt[T any](t *testing.T, live T, mutate func(*T), want ...string) {
	t.Helper()
	for range 2 {
		desired, changes, err := diff.Build(live, func(v *T) error { mutate(v); return nil })
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, change := range changes {
			got = append(got, change.Path)
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %v, want changes at %q", changes, want)
		}
		live, want = desired, nil
	}
}

func TestBuildKubernetesObject(t *testing.T) {
	live := &corev1.Service{Spec: corev1.ServiceSpec{Selector: map[string]string{"app": "web", "rev": "a"}, Ports: []corev1.ServicePort{{Port: 80}}}}
	changesAt(t, live, func(s **corev1.Service) {
		(*s).Annotations = map[string]string{}
		delete((*s).Spec.Selector, "rev")
		(*s).Spec.Ports[0].TargetPort = intstr.FromString("http")
	}, "/spec/ports/0/targetPort", "/spec/selector/rev")
}

func TestBuildUnstructured(t *testing.T) {
	changesAt(t, unstructured.Unstructured{Object: tree{"kind": "A", "spec": tree{"a": int64(1)}}}, func(u *unstructured.Unstructured) {
		u.SetLabels(map[string]string{})
		u.Object["spec"] = tree{"a": 1, "b": "c"}
	}, "/spec/b")
}

func TestBuildIstioObject(t *testing.T) {
	live := &istiov1beta1.VirtualService{Spec: networking.VirtualService{Http: []*networking.HTTPRoute{{
		Route: []*networking.HTTPRouteDestination{{Weight: 100}},
	}}}}
	changesAt(t, live, func(vs **istiov1beta1.VirtualService) {
		route := (*vs).Spec.Http[0]
		route.Route[0].Weight, route.Retries = 90, &networking.HTTPRetry{}
	}, "/spec/http/0/retries", "/spec/http/0/route/0/weight")
}

func TestBuildUnion(t *testing.T) {
	live := meshtypes.HttpRouteHeader{Match: &meshtypes.HeaderMatchMethodMemberExact{Value: "a"}}
	changesAt(t, live, func(h *meshtypes.HttpRouteHeader) { h.Match = &meshtypes.HeaderMatchMethodMemberPrefix{Value: "a"} },
		"/Match/HeaderMatchMethodMemberExact", "/Match/HeaderMatchMethodMemberPrefix")
}

func TestEmptyObjectsThatMeanSomething(t *testing.T) {
	for text, want := range map[string]bool{
		`{"labels":{}}`:                      false,
		`{"headers":{}}`:                     false,
		`{"headers":{"request":{"set":{}}}}`: false,
		`{"headers":{"x-user":{}}}`:          true,
		`{"withoutHeaders":{"response":{}}}`: true,
		`{"queryParams":{"request":{}}}`:     true,
		`{"retries":{}}`:                     true,
		`{"volume":{"emptyDir":{}}}`:         true,
		`{"mine":{}}`:                        true,
	} {
		_, changes, err := diff.Build(tree{}, func(v *tree) error { return json.Unmarshal([]byte(text), v) }, nil, diff.Present("mine"))
		if err != nil || (len(changes) > 0) != want {
			t.Errorf("%s: got %v, %v", text, changes, err)
		}
	}
}

func TestBuildErrors(t *testing.T) {
	refusal := errors.New("refused")
	for name, tc := range map[string]struct {
		mutate func(live, desired tree) error
		want   error
	}{
		"mutate fails": {func(_, _ tree) error { return refusal }, refusal},
		"live changed": {func(live, _ tree) error { live["a"] = 1; return nil }, diff.ErrLiveMutated},
		"cycle":        {func(_, desired tree) error { desired["self"] = desired; return nil }, diff.ErrUncomparable},
	} {
		live := tree{}
		desired, changes, err := diff.Build(live, func(v *tree) error { return tc.mutate(live, *v) })
		if !errors.Is(err, tc.want) || desired != nil || changes != nil {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestBuildFromNothing(t *testing.T) {
	changesAt(t, (*corev1.Service)(nil), func(s **corev1.Service) { *s = &corev1.Service{} }, "")
	changesAt(t, tree(nil), func(v *tree) { *v = tree{"a": 1} }, "/a")
	if desired, changes, err := diff.Build(tree{"a": 1}, nil); desired["a"] != 1 || changes != nil || err != nil {
		t.Errorf("without mutate: %v, %v, %v", desired, changes, err)
	}
}
