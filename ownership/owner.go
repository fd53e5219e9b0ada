// Package ownership decides how an object is tied to the resource that it serves, and so who
// deletes it: the garbage collector, Finalize, or nobody. Everything here is pure. Package owned puts it to work.
package ownership

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
)

// ErrInvalidOwner means that an Owner lacks a field that identifies it.
var ErrInvalidOwner = errors.New("invalid owner")

// Owner is the resource on whose behalf objects are kept or traffic is shifted, such as a Rollout.
type Owner struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind"`
	// Namespace is empty for a cluster-scoped owner.
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	UID       string `json:"uid,omitempty"`
	// Installation names this controller in this cluster, and must differ between clusters
	// that share a mesh. It is optional. Sweeping needs it, and so does an owner that takes
	// its objects back under a new UID, as after a restore from backup.
	Installation string `json:"installation,omitempty"`
}

// Object is the part of a Kubernetes object that OwnerOf reads. U is types.UID.
type Object[U ~string] interface {
	GetNamespace() string
	GetName() string
	GetUID() U
}

// OwnerOf returns object as an Owner. The API version and kind are arguments because typed
// clients leave them empty. A nil object gives an Owner that Validate refuses.
func OwnerOf[U ~string](object Object[U], apiVersion, kind string) Owner {
	owner := Owner{APIVersion: apiVersion, Kind: kind}
	if value := reflect.ValueOf(object); object != nil && (value.Kind() != reflect.Pointer || !value.IsNil()) {
		owner.Namespace, owner.Name, owner.UID = object.GetNamespace(), object.GetName(), string(object.GetUID())
	}
	return owner
}

// Validate returns an error that wraps ErrInvalidOwner unless o identifies something.
func (o Owner) Validate() error {
	switch {
	case o.Kind == "":
		return fmt.Errorf("%w: Kind is empty", ErrInvalidOwner)
	case o.Name == "":
		return fmt.Errorf("%w: Name is empty", ErrInvalidOwner)
	case o.UID == "" && o.Installation == "":
		return fmt.Errorf("%w: UID is empty; an owner that has none needs an Installation", ErrInvalidOwner)
	}
	return nil
}

// Is reports whether o may act on what other claimed. Owners of one name in one Installation
// are the same whatever their UIDs. Otherwise the UID decides.
func (o Owner) Is(other Owner) bool {
	if o.UID != "" && o.UID == other.UID {
		return true
	}
	return o.Installation != "" && o.Installation == other.Installation &&
		o.group() == other.group() && o.Kind == other.Kind && o.Namespace == other.Namespace && o.Name == other.Name
}

// String returns "Kind namespace/name", with what tells it from a namesake.
func (o Owner) String() string {
	name := strings.TrimPrefix(o.Namespace+"/"+o.Name, "/")
	if o.Installation != "" {
		return fmt.Sprintf("%s %s (installation %s)", o.Kind, name, o.Installation)
	}
	return fmt.Sprintf("%s %s (UID %s)", o.Kind, name, o.UID)
}

func (o Owner) group() string {
	return o.APIVersion[:max(strings.IndexByte(o.APIVersion, '/'), 0)]
}
