// Package app is an operator that keeps a Deployment and a Service for each App, and one ConfigMap for all Apps of a namespace.
package app

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Kind is that of an App.
var Kind = schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "App"}

// App is the custom resource.
type App struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec `json:"spec"`
}

// Spec is what the user asks for.
type Spec struct {
	Image string `json:"image"`
	// Remote runs the App in the other cluster.
	Remote bool `json:"remote"`
}

// List is a list of Apps.
type List struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []App `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (a *App) DeepCopyObject() runtime.Object { return &App{a.TypeMeta, *a.DeepCopy(), a.Spec} }

// DeepCopyObject implements runtime.Object.
func (l *List) DeepCopyObject() runtime.Object {
	items := slices.Clone(l.Items)
	for i := range items {
		items[i].ObjectMeta = *items[i].DeepCopy()
	}
	return &List{l.TypeMeta, *l.DeepCopy(), items}
}

// AddToScheme registers App.
func AddToScheme(scheme *runtime.Scheme) {
	scheme.AddKnownTypeWithName(Kind, &App{})
	scheme.AddKnownTypeWithName(Kind.GroupVersion().WithKind("AppList"), &List{})
	metav1.AddToGroupVersion(scheme, Kind.GroupVersion())
}

// objects says only what the App cares about. The replicas are left to an autoscaler, and the ConfigMap's other keys to other Apps.
func (a *App) objects() []runtime.Object {
	named, labels := metav1.ObjectMeta{Name: a.Name}, map[string]string{"app": a.Name}
	return []runtime.Object{
		&appsv1.Deployment{ObjectMeta: named, Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: a.Spec.Image}}},
			},
		}},
		&corev1.Service{ObjectMeta: named, Spec: corev1.ServiceSpec{Selector: labels, Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(8080)}}}},
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "directory"}, Data: map[string]string{a.Name: "http://" + a.Name}},
	}
}
