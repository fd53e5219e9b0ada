package appmesh

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"

	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// writer makes the API calls of one Platform.Write. read and body follow the object's state from call
// to call, and overwrote is set if an update replaced someone else's write.
type writer struct {
	store
	key       key
	read      readState
	body      body
	overwrote bool
}

func (s store) Write(ctx context.Context, before, after *object) (*object, error) {
	w := &writer{store: s}
	if before != nil {
		w.key, w.read, w.body = keyOf(before.Ref), readStateOf(before), before.Body
		w.body.Routes = maps.Clone(before.Body.Routes)
	}
	var err error
	switch {
	case after == nil:
		return nil, w.deleteAll(ctx, before.Marks)
	case before == nil:
		err = w.createResource(ctx, after)
	case !before.Marks.Equal(after.Marks):
		err = w.updateClaimTags(ctx, before.Marks, after.Marks)
	}
	if err == nil {
		err = w.changeTo(ctx, after)
	}
	return w.read.storeIn(&object{Ref: after.Ref, Marks: after.Marks, Body: w.body, Overwrote: w.overwrote}), err
}

func (w *writer) createResource(ctx context.Context, o *object) error {
	w.key = keyOf(o.Ref)
	r, err := w.create(ctx, w.key, o.Body, tagsOf(o.Marks).refs())
	w.read, w.body = readState{ARN: value(r.meta.Arn), Revision: revisionOf(r.meta)}, o.Body
	if w.key.kind == kindRouter {
		w.read.Routes, w.body.Routes = map[string]revision{}, map[string]types.RouteSpec{}
	}
	return err
}

// updateClaimTags rewrites the tags of the claims that differ, unless a claim has changed since it
// was read.
func (w *writer) updateClaimTags(ctx context.Context, from, to ownership.Marks) error {
	t, err := w.checkMarks(ctx, from)
	if err != nil {
		return err
	}
	set, remove := t.changes(from, to)
	return w.writeTags(ctx, w.key, w.read.ARN, set, remove)
}

// checkMarks reads the tags again, and fails if any claim has changed.
func (w *writer) checkMarks(ctx context.Context, marks ownership.Marks) (tags, error) {
	t, err := w.readTags(ctx, w.key, w.read.ARN)
	if err == nil && !t.marks().Equal(marks) {
		err = w.conflict(w.key)
	}
	return t, err
}

// checkRevision reads a resource again, and fails if it has changed.
func (w *writer) checkRevision(ctx context.Context, k key, read revision) error {
	r, err := w.describe(ctx, k)
	if err == nil && (r.deleted || revisionOf(r.meta) != read) {
		return w.conflict(k)
	}
	return err
}

// overwrite updates a resource that is still as it was read. A version that rises by more than
// one shows that someone wrote in the moment between.
func (w *writer) overwrite(ctx context.Context, k key, read revision, b body) (revision, error) {
	if err := w.checkRevision(ctx, k, read); err != nil {
		return read, err
	}
	r, err := w.update(ctx, k, b)
	if err != nil {
		return read, err
	}
	now := revisionOf(r.meta)
	w.overwrote = w.overwrote || now.UID != read.UID || now.Version > read.Version+1
	return now, nil
}

// changeTo updates a resource's spec, and a virtual router's routes, to those of o. A mesh is never
// updated.
func (w *writer) changeTo(ctx context.Context, o *object) error {
	if w.key.kind != kindRouter {
		if w.key.kind == kindMesh || same(w.body, o.Body) {
			return nil
		}
		return w.updateResource(ctx, o.Body)
	}
	for _, s := range steps(w.body, o.Body) {
		var err error
		switch {
		case s.route == "":
			err = w.updateResource(ctx, o.Body)
		case s.delete:
			err = w.deleteRoute(ctx, s.route)
		default:
			err = w.putRoute(ctx, s.route, o)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) updateResource(ctx context.Context, b body) (err error) {
	w.read.Revision, err = w.overwrite(ctx, w.key, w.read.Revision, b)
	b.Routes = w.body.Routes
	w.body = b
	return err
}

func (w *writer) putRoute(ctx context.Context, name string, o *object) (err error) {
	k := w.key.route(name)
	w.body.Routes[name] = o.Body.Routes[name]
	if read, exists := w.read.Routes[name]; exists {
		w.read.Routes[name], err = w.overwrite(ctx, k, read, o.Body)
		return err
	}
	// The claim is on the virtual router. This tag is for people, and for policies that ask for one.
	r, err := w.create(ctx, k, o.Body, tags{ownership.ClaimedLabel: "true"}.refs())
	w.read.Routes[name] = revisionOf(r.meta)
	return err
}

func (w *writer) deleteRoute(ctx context.Context, name string) error {
	delete(w.read.Routes, name)
	delete(w.body.Routes, name)
	return w.delete(ctx, w.key.route(name))
}

// deleteAll deletes an object that nobody has claimed since it was read.
func (w *writer) deleteAll(ctx context.Context, marks ownership.Marks) error {
	if w.key.kind == kindRouter {
		// App Mesh would refuse to delete the virtual router too, but by then we would have deleted
		// the routes that the virtual service relies on.
		service, err := w.serviceProvidedBy(ctx, w.key)
		if err != nil {
			return err
		}
		if service != "" {
			return w.errorAbout(w.key, router.ErrOwned, fmt.Sprintf(
				"it is not deleted while it provides virtual service %s; give that another provider, or pass the option router.Keep to Finalize", service))
		}
	}
	if _, err := w.checkMarks(ctx, marks); err != nil {
		return err
	}
	for _, name := range slices.Backward(byPrecedence(w.body.Routes)) {
		if err := w.deleteRoute(ctx, name); err != nil {
			return err
		}
	}
	return w.delete(ctx, w.key)
}
