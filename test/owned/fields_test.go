package owned_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/trafficshift/trafficshift/ctrlkit"
	"github.com/trafficshift/trafficshift/owned"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

var web = map[string]string{"app": "web"}

func deployment(env ...corev1.EnvVar) *appsv1.Deployment {
	container := corev1.Container{Name: "app", Image: "web:v1", Env: env, Ports: []corev1.ContainerPort{{ContainerPort: 8080}},
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("0.5")}}}
	return &appsv1.Deployment{ObjectMeta: named("web"), Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: web},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: web}, Spec: corev1.PodSpec{Containers: []corev1.Container{container}}},
	}}
}

func service() *corev1.Service {
	return &corev1.Service{ObjectMeta: named("web"), Spec: corev1.ServiceSpec{Type: "NodePort", Selector: web, Ports: []corev1.ServicePort{{Name: "http", Port: 80}}}}
}

func (w *world) scale(replicas int32) {
	scale := &autoscalingv1.Scale{Spec: autoscalingv1.ScaleSpec{Replicas: replicas}}
	w.must(w.cp.Client.SubResource("scale").Update(w.Context(), get[appsv1.Deployment](w, "web"), client.WithSubResourceBody(scale), client.FieldOwner("autoscaler")))
}

func TestADeploymentKeepsWhatOthersAddAndLosesWhatIsDropped(t *testing.T) {
	w := newWorld(t, home)
	config, debug := owned.Config{Owner: w.newOwner("a")}, corev1.EnvVar{Name: "DEBUG", Value: "1"}
	all := []runtime.Object{deployment(debug), service(), configMap("settings", "level", "info")}
	if plan, err := w.set(config).Plan(t.Context(), all...); err != nil || len(plan) != 3 || w.writes.Load() != 0 {
		t.Fatalf("%v after %d writes:\n%s", err, w.writes.Load(), plan)
	}
	w.apply(w.set(config), all...)
	w.scale(7)
	live := get[appsv1.Deployment](w, "web")
	live.Spec.Template.Spec.Containers = append(live.Spec.Template.Spec.Containers, corev1.Container{Name: "proxy", Image: "proxy"})
	w.update(live)
	nodePort := get[corev1.Service](w, "web").Spec.Ports[0].NodePort
	w.expectNoOp(w.set(config), all...)

	plan := w.apply(w.set(config), deployment(), service())
	live = get[appsv1.Deployment](w, "web")
	if pod := live.Spec.Template.Spec; *live.Spec.Replicas != 7 || len(pod.Containers) != 2 || len(pod.Containers[0].Env) != 0 || !strings.Contains(plan.String(), "containers[app]/env") {
		t.Errorf("got %v after\n%s", live.Spec, plan)
	}
	if get[corev1.ConfigMap](w, "settings") != nil || get[corev1.Service](w, "web").Spec.Ports[0].NodePort != nodePort || len(plan) != 2 {
		t.Errorf("the ConfigMap is to go, and the Service to stay as it is:\n%s", plan)
	}
	if members, err := w.set(config).Observe(t.Context()); err != nil || len(members) != 2 || members[0].Strategy != ownership.OwnerReference {
		t.Errorf("got %v, %v", members, err)
	}
	w.remove(config.Owner)
	w.eventually("they are collected", func() bool { return get[appsv1.Deployment](w, "web") == nil && get[corev1.Service](w, "web") == nil })
}

func TestDriftIsRepaired(t *testing.T) {
	w := newWorld(t, home)
	set, want := w.set(owned.Config{Owner: w.newOwner("a")}), configMap("settings", "level", "info", "mode", "fast")
	w.apply(set, want)
	for name, edit := range map[string]func(*corev1.ConfigMap){
		"a value":    func(c *corev1.ConfigMap) { c.Data["level"] = "debug"; w.update(c) },
		"a key":      func(c *corev1.ConfigMap) { delete(c.Data, "mode"); w.update(c) },
		"the record": func(c *corev1.ConfigMap) { c.Annotations = nil; w.update(c) },
		"the labels": func(c *corev1.ConfigMap) { c.Labels = nil; w.update(c) },
		"the object": func(c *corev1.ConfigMap) { w.must(home.Client.Delete(t.Context(), c)) },
	} {
		edit(get[corev1.ConfigMap](w, "settings"))
		if plan := w.apply(set, want); len(plan) != 1 || !maps.Equal(get[corev1.ConfigMap](w, "settings").Data, want.Data) {
			t.Errorf("%s:\n%s", name, plan)
		}
		w.expectNoOp(set, want)
	}
}

func TestUnstructuredObjectsMeanWhatTheServerMakesOfThem(t *testing.T) {
	w := newWorld(t, home)
	set := w.set(owned.Config{Owner: w.newOwner("a")})
	object := func(apiVersion, kind string, spec map[string]any) runtime.Object {
		return &unstructured.Unstructured{Object: map[string]any{"apiVersion": apiVersion, "kind": kind, "metadata": map[string]any{"name": "web"}, "spec": spec}}
	}
	quota := object("v1", "ResourceQuota", map[string]any{"hard": map[string]any{"cpu": "0.5"}})
	w.apply(set, quota, object("policy/v1", "PodDisruptionBudget", map[string]any{"minAvailable": int64(1)}))
	everyPod := object("policy/v1", "PodDisruptionBudget", map[string]any{"minAvailable": int64(1), "selector": map[string]any{}})
	if plan := w.apply(set, quota, everyPod); len(plan) != 1 || get[policyv1.PodDisruptionBudget](w, "web").Spec.Selector == nil {
		t.Errorf("an empty selector selects every pod:\n%s", plan)
	}
	w.expectNoOp(set, quota, everyPod)
	w.expectRefusal(router.ErrInvalid, "minAvailible", set, configMap("new"), object("policy/v1", "PodDisruptionBudget", map[string]any{"minAvailible": int64(1)}))
	w.expectRefusal(router.ErrUnsupported, "install", set, object("nobody.io/v1", "Thing", nil))

	revision := func(text string) runtime.Object {
		return &appsv1.ControllerRevision{ObjectMeta: named("web"), Data: runtime.RawExtension{Raw: []byte(text)}}
	}
	w.apply(set, revision(`{"b":2,"a":1}`))
	w.expectNoOp(set, revision(`{"a":1,"b":2}`))
}

func TestASecretsValuesAreShownNowhere(t *testing.T) {
	w := newWorld(t, home)
	set := w.set(owned.Config{Owner: w.newOwner("a")})
	for _, values := range []map[string]string{{"password": "hunter1", "old": "hunter0"}, {"password": "hunter2", "old": "hunter0"}, {"password": "hunter2"}} {
		secret := &corev1.Secret{ObjectMeta: named("db"), StringData: values}
		plan := w.apply(set, secret)
		live := get[corev1.Secret](w, "db")
		if text := fmt.Sprintf("%s %#v %v", plan, plan, live.Annotations); len(plan) != 1 || strings.Contains(text, "hunter") || strings.Contains(text, "aHVudGVy") {
			t.Errorf("got %s", text)
		}
		if len(live.Data) != len(values) || string(live.Data["password"]) != values["password"] {
			t.Errorf("got %s", live.Data)
		}
		w.expectNoOp(set, secret)
	}
}

func TestAnAutoscalersFieldIsTakenOnlyOnRequest(t *testing.T) {
	w := newWorld(t, home)
	config, three := owned.Config{Owner: w.newOwner("a")}, deployment()
	three.Spec.Replicas = new(int32(3))
	w.apply(w.set(config), three)
	w.scale(7)
	w.expectRefusal(router.ErrOwned, "spec.replicas", w.set(config), three)
	w.apply(w.set(config), deployment())
	config.TakeFields = true
	for _, step := range []struct {
		desired  *appsv1.Deployment
		replicas int32
	}{{deployment(), 7}, {three, 3}, {deployment(), 7}} {
		if w.apply(w.set(config), step.desired); *get[appsv1.Deployment](w, "web").Spec.Replicas != step.replicas {
			t.Fatalf("want %d replicas", step.replicas)
		}
		w.expectNoOp(w.set(config), step.desired)
	}
}

func TestWithACacheANoOpMakesNoRequest(t *testing.T) {
	for _, dropsManagers := range []bool{false, true} {
		w := newWorld(t, home)
		c, err := cluster.New(w.config, func(o *cluster.Options) {
			if dropsManagers {
				o.Cache.DefaultTransform = cache.TransformStripManagedFields()
			}
		})
		w.must(err)
		kinds, err := ctrlkit.KindsOf(c, deployment(), service(), configMap(""))
		w.must(err)
		connection, err := ctrlkit.ConnectSets(t.Context(), c, kinds...)
		w.must(err)
		go func() { _ = c.Start(t.Context()) }()
		c.GetCache().WaitForCacheSync(t.Context())
		set, err := owned.New(connection.Cluster, owned.Config{Owner: w.newOwner("a")})
		w.must(err)
		all := []runtime.Object{deployment(), service(), configMap("settings", "level", "info")}
		w.apply(set, all...)
		live := get[corev1.ConfigMap](w, "settings")
		live.Data["theirs"] = "1"
		w.update(live)
		w.eventually("no request", func() bool {
			before := w.requests.Load()
			w.expectNoOp(set, all...)
			return w.requests.Load() == before || dropsManagers
		})
		w.expectRefusal(router.ErrOwned, "data.theirs", set, deployment(), service(), configMap("settings", "level", "info", "theirs", "2"))
	}
}
