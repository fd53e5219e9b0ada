package main

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
)

var splitKind = schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Split"}

// Split sends a share of an HTTPRoute's requests to a canary.
type Split struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Route   string `json:"route"`
		Stable  string `json:"stable"`
		Canary  string `json:"canary"`
		Percent int32  `json:"percent"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions,omitempty"`
	} `json:"status"`
}

// SplitList is a list of Splits.
type SplitList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`

	Items []Split `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (s *Split) DeepCopyObject() runtime.Object {
	out := *s
	out.ObjectMeta, out.Status.Conditions = *s.DeepCopy(), slices.Clone(s.Status.Conditions)
	return &out
}

// DeepCopyObject implements runtime.Object.
func (l *SplitList) DeepCopyObject() runtime.Object {
	out := &SplitList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for _, item := range l.Items {
		out.Items = append(out.Items, *item.DeepCopyObject().(*Split))
	}
	return out
}

func newScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(splitKind.GroupVersion(), &Split{}, &SplitList{})
	metav1.AddToGroupVersion(scheme, splitKind.GroupVersion())
	return scheme, clientgoscheme.AddToScheme(scheme)
}
