package kube

import "github.com/trafficshift/trafficshift/kube/manifest"

// Hook adjusts a generated object before it is compared with the live one. HookOf makes one. The zero value does nothing.
type Hook = manifest.Hook

// HookOf returns the Hook for a function of a typed object, such as a *networkingv1.VirtualService. The type may be
// from any release and version of its API, as long as it has a field for everything in the object.
func HookOf[T any](adjust func(*T) error) Hook { return manifest.HookOf(adjust) }
