package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trafficshift/trafficshift/internal/kubeclient"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// Address is where an object is. It has a Kind, a Namespace, which is empty if the kind has none, and a Name.
type Address = kubeclient.Address

// Objects reads and writes objects of any kind for one claim, with their marks. Package owned is built on it, and few others need it.
type Objects struct {
	cluster *Cluster
	claim   string
}

// ObjectsOf returns the Objects for a claim's ID. It does no I/O.
func ObjectsOf(cluster *Cluster, claim string) (Objects, error) {
	return Objects{cluster, claim}, checkCluster(cluster, nil)
}

// Manager is the field manager of the claim's writes.
func (o Objects) Manager() string { return kubeclient.FieldManager + "-" + o.claim }

// HeldByRouters reports whether a field manager is that of all routers.
func HeldByRouters(manager string) bool { return manager == kubeclient.FieldManager }

// Prove looks an owner up in the cluster.
func (o Objects) Prove(ctx context.Context, owner ownership.Owner) (ownership.Proof, error) {
	return o.cluster.prove(ctx, owner)
}

// Resolve returns a kind with its plural, and whether its objects have a namespace.
func (o Objects) Resolve(ctx context.Context, kind schema.GroupVersionKind) (_ Kind, namespaced bool, _ error) {
	if known, ok := o.cluster.claimed.resolved.Load(kind); ok {
		return known.(kubeclient.DiscoveredKind).Kind, known.(kubeclient.DiscoveredKind).Namespaced, nil
	}
	served, err := o.cluster.api.KindsAt(ctx, kind.GroupVersion())
	for _, one := range served {
		o.cluster.claimed.resolved.Store(one.GroupVersionKind, one)
	}
	if at := slices.IndexFunc(served, func(one kubeclient.DiscoveredKind) bool { return one.GroupVersionKind == kind }); at >= 0 {
		return served[at].Kind, served[at].Namespaced, nil
	}
	return Kind{}, false, cmp.Or(err, error(&router.Error{Kind: router.ErrUnsupported, Message: fmt.Sprintf("the cluster does not serve %s at %s; install that CRD", kind.Kind, kind.GroupVersion())}))
}

// Get returns nil if there is no such object. Unless live is set, the answer may be the cache's, and then that it is missing may be wrong.
func (o Objects) Get(ctx context.Context, a Address, live bool) (*Object, error) {
	api := o.cluster.api
	if _, seen := api.Seen.Of(a); !live && !seen {
		if cached, ok := api.Cached(ctx, a); ok && cached == nil {
			return nil, nil
		}
	}
	body, err := api.Get(ctx, a, live, o.claim)
	return objectOf(a.Kind.Kind, body), err
}

// Apply has the server merge an object's Body and Marks into the one at its Version, and takes fields from other
// managers. Without a Version, it only creates. If the stored object is another, the error wraps driver.ErrConflict.
func (o Objects) Apply(ctx context.Context, a Address, object *Object, dryRun bool) (*Object, error) {
	metadata := withMarks(jsontree.Map(object.Body, "metadata"), object.Marks)
	metadata["resourceVersion"] = cmp.Or(object.Version, "1") // No object has that, and a creation ignores it.
	return o.write(ctx, "patch", a, jsontree.With(object.Body, metadata, "metadata"), dryRun)
}

// SetMarks changes nothing of the object at its Version but its Marks, and its managedFields to those of its Body.
func (o Objects) SetMarks(ctx context.Context, a Address, object *Object) (*Object, error) {
	metadata := jsontree.Map(object.Body, "metadata")
	marked := jsontree.With(withMarks(metadata, object.Marks), metadata["managedFields"], "managedFields")
	patch := Tree{"metadata": Tree{"resourceVersion": object.Version}}
	for _, field := range []string{"labels", "annotations", "ownerReferences", "managedFields"} {
		value := marked[field]
		if had := jsontree.Map(metadata, field); had != nil {
			changed := Tree{}
			for key := range had {
				changed[key] = nil // In a merge patch, that removes it.
			}
			maps.Copy(changed, jsontree.Map(value))
			value = changed
		}
		jsontree.Map(patch, "metadata")[field] = value
	}
	return o.write(ctx, "mark", a, patch, false)
}

// Delete deletes the object at its Version, and in the background what the garbage collector knows to depend on it.
func (o Objects) Delete(ctx context.Context, a Address, object *Object) error {
	_, err := o.write(ctx, "delete", a, Tree{
		"apiVersion": "v1", "kind": "DeleteOptions", "propagationPolicy": "Background", "preconditions": Tree{"uid": object.UID, "resourceVersion": object.Version},
	}, false)
	return err
}

func (o Objects) write(ctx context.Context, verb string, a Address, body Tree, dryRun bool) (*Object, error) {
	api := o.cluster.api
	data, err := json.Marshal(body)
	if err != nil {
		return nil, &router.Error{Kind: router.ErrInvalid, Object: a.Ref(), Cause: err}
	}
	request := api.Request(http.MethodPatch, a).Param("fieldManager", o.Manager())
	switch verb {
	case "patch":
		request = request.SetHeader("Content-Type", string(types.ApplyPatchType)).Param("force", "true").Param("fieldValidation", "Strict")
	case "mark":
		verb, request = "patch", request.SetHeader("Content-Type", string(types.MergePatchType))
	default:
		request = api.Request(http.MethodDelete, a).SetHeader("Content-Type", kubeclient.AcceptJSON)
	}
	if dryRun {
		request = request.Param("dryRun", "All")
	}
	reply, err := api.Send(ctx, request.Body(data))
	seen := kubeclient.Sighting{Version: kubeclient.VersionOf(reply), Whole: reply}
	if verb == "delete" {
		reply, seen = nil, kubeclient.Sighting{Absent: err == nil}
	}
	if !dryRun {
		api.Seen.RecordWrite(a, seen, o.claim)
		o.cluster.claimed.note(a)
	}
	switch {
	case err == nil:
		return objectOf(a.Kind.Kind, reply), nil
	case strings.Contains(err.Error(), "failed to create typed patch object"), strings.Contains(err.Error(), "unknown field"):
		return nil, &router.Error{Kind: router.ErrInvalid, Object: a.Ref(), Cause: err} // The first comes as a server's error.
	case verb == "patch" && apierrors.IsNotFound(err) && jsontree.String(body, "metadata", "resourceVersion") == "1":
		verb = "create" // Its namespace is missing.
	}
	return nil, kubeclient.RequestError(verb, a, err)
}

// Forget drops what the Cluster remembers for the claim.
func (o Objects) Forget() { o.cluster.api.Seen.Forget(o.claim) }
