package kubeclient

import (
	"context"
	"slices"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// A host's cache may have been transformed to save memory, and a write of what it holds would then delete what it
// lacks. So the Client keeps each object that it may write as the API server last gave it, and the cache only
// says whether that is still current.

func isClaimed(object Tree) bool {
	return jsontree.Get(object, "metadata", "labels", ownership.ClaimedLabel) != nil
}

// WholeOf returns all of a cached object, if that is known without a request. Otherwise it returns the cached one.
func (c *Client) WholeOf(a Address, cached Tree) (_ Tree, known bool) {
	seen, _ := c.Seen.Of(a)
	whole := seen.Whole
	switch {
	case whole == nil || cached == nil:
		return cached, false
	case VersionOf(whole) == VersionOf(cached):
		return whole, true
	}
	return cached, differsOnlyInStatus(whole, cached)
}

// differsOnlyInStatus shows that a newer copy lacks nothing. A field that was added and then dropped by a transform
// leaves a trace only in managedFields, so without those nothing is known.
func differsOnlyInStatus(whole, newer Tree) bool {
	withoutStatus := func(object Tree) Tree {
		managers := slices.DeleteFunc(slices.Clone(jsontree.List(object, "metadata", "managedFields")), func(entry any) bool {
			return jsontree.String(entry, "subresource") == "status"
		})
		return jsontree.With(jsontree.With(jsontree.Map(object, "metadata"), managers, "managedFields"), nil, "resourceVersion")
	}
	hasManagers := len(jsontree.List(newer, "metadata", "managedFields")) > 0
	return hasManagers && SameJSON(withoutStatus(whole), withoutStatus(newer)) && SameJSON(whole["spec"], newer["spec"])
}

// SameJSON compares two raw values.
func SameJSON(a, b any) bool { return jsontree.Seed.Value(a) == jsontree.Seed.Value(b) }

// CheckWhole makes sure that a write is about to replace just what it was built from. If that was less than the
// whole object, the error is a conflict, so that the call builds again from live reads.
func (c *Client) CheckWhole(ctx context.Context, a Address, read Tree, claim string) error {
	isAllOf := func(whole Tree) bool {
		return SameJSON(read["metadata"], whole["metadata"]) && SameJSON(read["spec"], whole["spec"])
	}
	if c.cache == nil {
		return nil
	}
	if whole, known := c.WholeOf(a, read); known && isAllOf(whole) {
		return nil
	}
	live, err := c.Get(ctx, a, true, claim)
	if err == nil && !isAllOf(live) {
		return &router.Error{Kind: router.ErrRetry, Object: a.Ref(), Cause: driver.ErrConflict}
	}
	return err
}
