package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/rest"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/kubeclient"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// store reads and writes the objects of one router, in the mesh's cluster and the workloads', which may be one.
type store struct {
	mesh, workloads *Cluster
	kinds           []Kind
	// namespace is that of the backends. It and the namespaces of the configured objects are
	// listed one by one if a cluster-wide list is forbidden.
	namespace string
	objects   []driver.Selection
	// claim is the router's claim ID, under which the versions that it sees are tracked.
	claim string
	// clock is nil for the system's.
	clock router.Clock
	// naming is nil unless backends may be of other kinds or namespaces.
	naming driver.Naming
}

// checkKind refuses a kind that the provider has not declared.
func (s *store) checkKind(ref diff.Ref) error {
	if ref.Kind == kubeclient.ServiceKind().Kind || slices.ContainsFunc(s.kinds, func(kind Kind) bool { return kind.Kind == ref.Kind }) {
		return nil
	}
	return &router.Error{Kind: router.ErrInvalid, Object: ref, Message: "the provider has not declared that kind; add it to Setup.ReadKinds"}
}

// locate returns where an object lives. Its kind is one of the provider's, or else Service.
func (s *store) locate(ref diff.Ref) (*Cluster, kubeclient.Address) {
	for _, kind := range s.kinds {
		if kind.Kind == ref.Kind {
			return s.mesh, kubeclient.Address{Kind: kind, Namespace: ref.Namespace, Name: ref.Name}
		}
	}
	return s.workloads, kubeclient.Address{Kind: kubeclient.ServiceKind(), Namespace: ref.Namespace, Name: ref.Name}
}

func objectOf(kind string, body jsontree.Tree) *Object {
	if body == nil {
		return nil
	}
	metadata := jsontree.Map(body, "metadata")
	return &Object{
		Ref: diff.Ref{Kind: kind, Namespace: jsontree.String(metadata, "namespace"), Name: jsontree.String(metadata, "name")},
		UID: jsontree.String(metadata, "uid"), Version: kubeclient.VersionOf(body), Marks: marksOf(metadata), Body: body,
		Generation: jsontree.Int(metadata, "generation"), Deleting: metadata["deletionTimestamp"] != nil,
	}
}

func (s *store) Get(ctx context.Context, ref diff.Ref, live bool) (*Object, error) {
	if err := s.checkKind(ref); err != nil {
		return nil, err
	}
	cluster, a := s.locate(ref)
	body, err := cluster.api.Get(ctx, a, live, s.claim)
	return objectOf(ref.Kind, body), err
}

// maxObjectBytes is etcd's default limit on a request.
const maxObjectBytes = 3 << 19

// Admit refuses, before anything is written, an object whose size or metadata the API server would reject.
func (s *store) Admit(object *Object) error {
	metadata := jsontree.Map(object.Body, "metadata")
	size := 0
	for key, value := range jsontree.Map(metadata, "annotations") {
		if claimID(key) == "" {
			size += len(key) + len(jsontree.String(value))
		}
	}
	for id, mark := range object.Marks.Claims {
		size += len(ownership.KeyPrefix) + len(id) + len(mark.Record)
	}
	if size > apivalidation.TotalAnnotationSizeLimitB {
		return &router.Error{Kind: router.ErrUnsupported, Object: object.Ref, Field: "metadata.annotations",
			Message: fmt.Sprintf("with our record they would take %d bytes, and the limit is %d", size, apivalidation.TotalAnnotationSizeLimitB)}
	}
	if !jsontree.Fits(object.Body, maxObjectBytes) {
		return &router.Error{Kind: router.ErrUnsupported, Object: object.Ref,
			Message: fmt.Sprintf("it would take more than %d bytes, which is all that etcd stores; use fewer matches, or name the routes to shift", maxObjectBytes)}
	}
	if object.Version == "" {
		if problems := metavalidation.ValidateLabels(jsontree.Strings(metadata, "labels"), field.NewPath("metadata", "labels")); len(problems) > 0 {
			return &router.Error{Kind: router.ErrInvalid, Object: object.Ref, Cause: problems.ToAggregate()}
		}
	}
	return nil
}

// Write takes a second request if it restores a field that an applier had.
func (s *store) Write(ctx context.Context, before, after *Object) (*Object, error) {
	if before != nil {
		cluster, a := s.locate(before.Ref)
		if err := cluster.api.CheckWhole(ctx, a, before.Body, s.claim); err != nil {
			return nil, err
		}
	}
	if before == nil || after == nil {
		return s.write(ctx, before, after, nil)
	}
	claimed := len(after.Marks.Claims) > 0
	due := dueBack(after.Body, claimed)
	if slices.ContainsFunc(due, func(field string) bool { return fieldDigest(before.Body, field) != fieldDigest(after.Body, field) }) {
		restoring := *after
		if !claimed {
			restoring.Marks = before.Marks // so that the next call finishes, if this one is cut short
		}
		restored, err := s.write(ctx, before, &restoring, nil)
		if err != nil {
			return nil, err
		}
		before, after = restored, &Object{Ref: after.Ref, Marks: after.Marks, Body: restored.Body}
	}
	return s.write(ctx, before, after, due)
}

// write makes one request. handBack lists the fields to give back to their appliers.
func (s *store) write(ctx context.Context, before, after *Object, handBack []string) (*Object, error) {
	cluster, a := s.locate(cmp.Or(before, after).Ref)
	if seen, _ := cluster.api.Seen.Of(a); before != nil && kubeclient.IsNewer(seen.Version, before.Version) {
		return nil, &router.Error{Kind: router.ErrRetry, Object: before.Ref, Cause: driver.ErrConflict}
	}
	verb, method := "create", http.MethodPost
	var body jsontree.Tree
	if after == nil {
		verb, method = "delete", http.MethodDelete
		body = jsontree.Tree{"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": jsontree.Tree{"uid": before.UID, "resourceVersion": before.Version}}
	} else {
		metadata := withMarks(jsontree.Map(after.Body, "metadata"), after.Marks)
		if before != nil {
			verb, method = "update", http.MethodPut
			metadata["uid"], metadata["resourceVersion"] = before.UID, before.Version
		}
		body = jsontree.With(after.Body, metadata, "metadata")
		body["apiVersion"], body["kind"] = cluster.api.AsServed(a.Kind).GroupVersion().String(), a.Kind.Kind // a list's items lack them
		if before != nil && len(after.Marks.Claims) > 0 {
			body = withTakenNoted(before.Body, body)
		}
		if entries := jsontree.List(cmp.Or(before, after).Body, "metadata", "managedFields"); len(handBack) > 0 && (len(entries) > 0 || len(after.Marks.Claims) == 0) {
			body = withHandedBack(body, entries, handBack)
		}
	}
	var unencodable error
	reply, err := cluster.api.Do(ctx, a, func(a kubeclient.Address) *rest.Request {
		request := cluster.api.Request(method, a).SetHeader("Content-Type", kubeclient.AcceptJSON)
		if after != nil {
			body["apiVersion"] = a.Kind.GroupVersion().String()
			// An old CRD would otherwise prune what it does not know, such as the name of a generated rule.
			request = request.Param("fieldManager", kubeclient.FieldManager).Param("fieldValidation", "Strict")
		}
		var data []byte
		if data, unencodable = json.Marshal(body); unencodable != nil {
			return request.Body(unencodable) // A request whose body is of no known type is not sent.
		}
		return request.Body(data)
	})
	if unencodable != nil {
		return nil, &router.Error{Kind: router.ErrInvalid, Object: a.Ref(), Cause: unencodable}
	}
	switch {
	case err != nil:
		cluster.api.Seen.RecordWrite(a, kubeclient.Sighting{}, s.claim) // The write may have succeeded all the same.
		return nil, kubeclient.RequestError(verb, a, err)
	case after == nil:
		cluster.api.Seen.RecordWrite(a, kubeclient.Sighting{Absent: true, WrittenAt: s.now()}, s.claim)
		cluster.index.note(a, nil)
		return nil, nil
	}
	cluster.api.Seen.RecordWrite(a, kubeclient.Sighting{Version: kubeclient.VersionOf(reply), Whole: reply, WrittenAt: s.now()}, s.claim)
	cluster.index.note(a, reply)
	stored := objectOf(a.Kind.Kind, reply)
	stored.Altered = slices.ContainsFunc([][]string{{"spec"}, {"metadata", "labels"}, {"metadata", "annotations"}}, func(path []string) bool {
		return !kubeclient.SameJSON(jsontree.Get(body, path...), jsontree.Get(reply, path...))
	})
	return stored, nil
}

func (s *store) Lock(ctx context.Context, refs []diff.Ref) (func(), error) {
	refs = slices.Clone(refs)
	unlock := func() {
		for _, ref := range refs {
			cluster, _ := s.locate(ref)
			cluster.locks.Release(ref)
		}
	}
	for i, ref := range refs {
		cluster, _ := s.locate(ref)
		if err := cluster.locks.Acquire(ctx, ref); err != nil {
			refs = refs[:i]
			unlock()
			return nil, err
		}
	}
	return unlock, nil
}

func (s *store) Forget() {
	s.mesh.api.Seen.Forget(s.claim)
	s.workloads.api.Seen.Forget(s.claim)
}
