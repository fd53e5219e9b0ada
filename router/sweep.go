package router

import (
	"context"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/ownership"
)

// Sweep asks a provider's Sweep function to finalize what was left behind by owners that
// were deleted without Finalize.
type Sweep struct {
	// Installation must not be empty. Claims of any other, or of none, are left alone.
	Installation string
	// Gone reports whether an owner no longer exists. An owner of the same name and a new UID
	// is not gone: it will take its objects back. On an error, the owner is left alone.
	Gone func(ctx context.Context, owner ownership.Owner) (bool, error)
	// Keep drops the claims and leaves the routing as it is, as the option of that name does. Without
	// it, each route goes back to where the user's own led, if that has pods.
	Keep bool
	// DryRun plans, and writes nothing.
	DryRun bool
	// Settings apply to each Finalize, apart from Name.
	Settings Settings
}

// Swept is what a sweep did for one router of one owner that is gone.
type Swept struct {
	Owner ownership.Owner
	// Router is the router's Settings.Name.
	Router string
	// Result is that of Finalize. Unless it is Done, sweep again. It is zero in a dry run.
	Result Result
	// Plan is what Finalize would write. It is set only in a dry run.
	Plan diff.Plan
}
