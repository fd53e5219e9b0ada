package kube_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

func serveIstioAt(w *scenario.World, version string) {
	for _, kind := range istio.Kinds() {
		w.Server.SetVersion(kind.Kind, version)
	}
}

func TestARolloutFollowsTheServedVersion(t *testing.T) {
	for _, versions := range [][2]string{{"v1beta1", "v1"}, {"v1", "v1beta1"}, {"v1alpha3", "v1alpha3"}} {
		for _, cached := range []bool{false, true} {
			w := newWorld(t, "shared")
			before := w.Snapshot()
			if serveIstioAt(w, versions[0]); cached {
				w.Restart(kube.WithCache(w.Server.Cache()))
			}
			w.Shift(w.Istio(), scenario.Subsets("v1", "v2", 10))
			w.Requests()
			w.Shift(w.Istio(), scenario.Subsets("v1", "v2", 20))
			requests := w.Requests()
			w.Check(!cached || len(requests) == 1, "%v: a step takes %v", versions, requests)
			w.Expect("v1=80 v2=20")
			serveIstioAt(w, versions[1])
			w.Restores(w.Istio(), before)
		}
	}
}

func TestAVersionThatCannotBeReadIsNotTakenForNoObjects(t *testing.T) {
	w := newWorld(t, "web")
	w.Shift(w.Istio(), scenario.Hosts(10))
	serveIstioAt(w, "v2")
	result, err := w.Istio().Finalize(t.Context())
	w.Check(errors.Is(err, router.ErrRejected) && strings.Contains(err.Error(), "version v2") && !result.Done, "got %+v, %v", result, err)
}

func TestAnOlderReferenceGrantIsChecked(t *testing.T) {
	w, m := scenario.NewWorld(t, scenario.InMemory(), "shop"), scenario.Meshes()[1]
	w.Server.SetVersion("ReferenceGrant", "v1beta1")
	w.Create(strings.NewReplacer("$NS", "edge", "port: 80", "port: 80, namespace: shop").Replace(m.Object("web", m.Rule("", "", "web"))) + `---
{apiVersion: gateway.networking.k8s.io/v1beta1, kind: ReferenceGrant, metadata: {name: edge, namespace: shop},
  spec: {from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: edge}], to: [{group: "", kind: Service, name: web}]}}`)
	w.Refuses(w.Gateway(func(c *gatewayapi.Config) { c.Routes[0].Namespace = "edge" }), scenario.Hosts(50), router.ErrRejected, "web-canary")
}

func TestACloneStaysForAnOlderTCPRouteThatWasInstalledLately(t *testing.T) {
	w, m := scenario.NewWorld(t, scenario.InMemory(), "shop"), scenario.Meshes()[1]
	w.Create(m.Object("web", m.Rule("", "", "shared")))
	w.Server.Uninstall("TCPRoute")
	w.Shift(w.Gateway(), scenario.Clones("v1", "v2", 10))
	w.Create(`{apiVersion: gateway.networking.k8s.io/v1, kind: TCPRoute, metadata: {name: db, namespace: $NS}, spec: {rules: [{backendRefs: [{name: shared-canary, port: 80}]}]}}`)
	w.Server.SetVersion("TCPRoute", "v1alpha2")
	w.Shift(w.Gateway(), scenario.Clones("v1", "", 0))
	w.Check(w.Get("Service", "shared-canary") != nil, "the clone is gone")
}

func TestServedSaysWhatToWatch(t *testing.T) {
	w := newWorld(t, "web")
	serveIstioAt(w, "v1beta1")
	w.Server.Uninstall("DestinationRule")
	w.Restart(kube.WithCache(w.Server.Cache()))
	served, err := w.Cluster.Served(t.Context(), append(istio.Kinds(), kube.WorkloadKinds()[0])...)
	w.Check(err == nil && len(served) == 2 && fmt.Sprint(served[0].GroupVersion(), served[1].GroupVersion()) == "networking.istio.io/v1beta1 v1", "got %v, %v", served, err)

	watch, pod := kube.Watch{Cluster: w.Cluster, Kinds: served[:1]}, &metav1.ObjectMeta{Namespace: "shop", Labels: map[string]string{"app": "web", "version": "v2"}}
	for step := range 2 {
		owners, err := watch.Owners(t.Context(), "Pod", pod)
		w.Check(err == nil && len(owners) == step, "a pod wakes %v, %v", owners, err)
		w.Shift(w.Istio(), scenario.Hosts(10))
	}
}

func TestAPodWakesTheOwnersOfBackendsElsewhere(t *testing.T) {
	w, m := scenario.NewWorld(t, scenario.InMemory(), "shop"), scenario.Meshes()[1]
	w.Unwatch()
	w.Create(m.Object("web", m.Rule("", "", "web")) + `---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: next}, spec: {selector: {app: next}, ports: [{port: 80}]}}`)
	want := scenario.Hosts(0)
	want.Canaries = []router.Canary{{Service: "web", Namespace: "next"}, {Service: "llama", Kind: "InferencePool", Namespace: "models"}}
	w.Shift(w.Gateway(), want)
	for namespace, woken := range map[string]int{"next": 1, "models": 1, "shop": 0} {
		owners, err := kube.Watch{Cluster: w.Cluster, Kinds: gatewayapi.Kinds()}.Owners(t.Context(), "Pod", &metav1.ObjectMeta{Namespace: namespace, Labels: map[string]string{"app": "next"}})
		w.Check(err == nil && len(owners) == woken, "a pod in %s wakes %v, %v", namespace, owners, err)
	}
}
