package appmesh

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// store reads and writes for the engine. It has no cache, so every read is live.
type store struct{ api }

// readState is what a write needs to know about the read that it is based on. The engine carries it
// from one to the other as JSON in Object.Version.
type readState struct {
	ARN      string
	Revision revision
	Routes   map[string]revision
	// ForeignAccount is the account that created the resource, if that is not the client's.
	ForeignAccount string
	// UserTags counts the tags that are no part of a claim.
	UserTags int
}

// revision identifies one state of a resource. An update changes Version, and deleting and
// recreating the resource changes UID.
type revision struct {
	UID     string
	Version int64
}

func revisionOf(meta types.ResourceMetadata) revision {
	return revision{value(meta.Uid), value(meta.Version)}
}

// readStateOf decodes Object.Version. It returns the zero value for an object that has not been
// stored.
func readStateOf(o *object) (r readState) {
	_ = json.Unmarshal([]byte(o.Version), &r)
	return r
}

// storeIn sets an object's UID and Version, and returns the object.
func (r readState) storeIn(o *object) *object {
	data, _ := json.Marshal(r) // strings and numbers always encode
	o.UID, o.Version = r.Revision.UID, string(data)
	return o
}

func (s store) Get(ctx context.Context, ref diff.Ref, _ bool) (*object, error) {
	k := keyOf(ref)
	r, err := s.describe(ctx, k)
	if notFound(err) || r.deleted {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	t, err := s.visibleTags(ctx, entry{k, r.meta})
	if err != nil {
		return nil, err
	}
	return s.assemble(ctx, k, r, t)
}

// List fails with a conflict on a resource that is listed and cannot be read yet. Passing over
// it would let Finalize finish without it.
func (s store) List(ctx context.Context, query driver.Query) (driver.Listing[body], error) {
	objects, err := s.selected(ctx, query)
	return driver.ListingOf(objects), err
}

func (s store) selected(ctx context.Context, query driver.Query) (objects []*object, err error) {
	if query.Kind == kindMesh {
		mesh, err := s.Get(ctx, s.ref(kindMesh, s.Mesh), true)
		if mesh == nil || !selects(query, mesh.Marks) {
			return nil, err
		}
		return []*object{mesh}, nil
	}
	entries, err := s.list(ctx, query.Kind, s.meshKey())
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		t, err := s.visibleTags(ctx, e)
		if err != nil {
			return nil, err
		}
		if !selects(query, t.marks()) {
			continue
		}
		r, err := s.describe(ctx, e.key)
		if err != nil {
			return nil, err
		}
		if r.deleted {
			continue
		}
		o, err := s.assemble(ctx, e.key, r, t)
		if err != nil {
			return nil, err
		}
		objects = append(objects, o)
	}
	return objects, nil
}

// selects applies a query's label to the claims of a resource, as a label selector would.
func selects(query driver.Query, marks ownership.Marks) bool {
	_, hasClaim := marks.Claims[strings.TrimPrefix(query.Label, ownership.KeyPrefix)]
	wantsAnyClaim := query.Label == ownership.ClaimedLabel
	return query.Label == "" || hasClaim || (wantsAnyClaim && len(marks.Claims) > 0)
}

// visibleTags does not ask for another account's tags, which are private to it.
func (s store) visibleTags(ctx context.Context, e entry) (tags, error) {
	if s.foreign(e.meta) {
		return nil, nil
	}
	return s.readTags(ctx, e.key, value(e.meta.Arn))
}

// assemble makes an object of a resource, and reads the routes of a virtual router into it.
func (s store) assemble(ctx context.Context, k key, r resource, t tags) (*object, error) {
	o := &object{Ref: s.ref(k.kind, k.name), Marks: t.marks(), Body: r.body}
	read := readState{ARN: value(r.meta.Arn), Revision: revisionOf(r.meta), UserTags: t.countUserTags()}
	if s.foreign(r.meta) {
		read.ForeignAccount = value(r.meta.ResourceOwner)
	}
	if k.kind != kindRouter {
		return read.storeIn(o), nil
	}
	entries, err := s.list(ctx, kindRoute, k)
	if err != nil {
		return nil, err
	}
	o.Body.Routes, read.Routes = map[string]types.RouteSpec{}, map[string]revision{}
	for _, e := range entries {
		route, err := s.describe(ctx, e.key)
		if err != nil {
			return nil, err
		}
		if !route.deleted {
			o.Body.Routes[e.name], read.Routes[e.name] = route.body.Routes[e.name], revisionOf(route.meta)
		}
	}
	return read.storeIn(o), nil
}

func (s store) Admit(o *object) error {
	read := readStateOf(o)
	if read.ForeignAccount != "" {
		return s.errorAbout(keyOf(o.Ref), router.ErrOwned, fmt.Sprintf("account %s created it, and only that account may change it", read.ForeignAccount))
	}
	if needed := len(tagsOf(o.Marks)); needed+read.UserTags > maxTags {
		return s.errorAbout(keyOf(o.Ref), router.ErrUnsupported, fmt.Sprintf(
			"the record does not fit in its tags: claims need %d beside its %d others, and App Mesh allows %d; remove tags, or shift fewer routes",
			needed, read.UserTags, maxTags))
	}
	return nil
}
