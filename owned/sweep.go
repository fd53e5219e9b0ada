package owned

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// Sweep finalizes the sets of an installation's owners that are gone, as is needed in a cluster whose garbage collector cannot
// see them. It has to list the sets' kinds in all namespaces. An error with one set does not stop the rest. Each result's
// Router is the set's name, and its Plan lists the writes.
func Sweep(ctx context.Context, cluster *kube.Cluster, sweep router.Sweep) (all []router.Swept, _ error) {
	if sweep.Installation == "" || sweep.Gone == nil {
		return nil, &router.Error{Kind: router.ErrInvalid, Field: "Sweep", Message: "it needs an Installation and Gone"}
	}
	anyones, err := kube.ObjectsOf(cluster, "")
	if err != nil {
		return nil, err
	}
	claimed, err := anyones.Claimed(ctx, nil, true)
	if err != nil {
		return nil, err
	}
	// An owner that has been made again has the same claim, under another UID, on the objects that it has taken back.
	type identity struct {
		owner ownership.Owner
		name  string
	}
	var sets []identity
	objects := map[identity]map[kube.Address]*kube.Object{}
	for _, a := range inOrder(claimed) {
		for _, id := range slices.Sorted(maps.Keys(claimed[a].Marks.Claims)) {
			if r := readRecord(claimed[a], id); r != nil && r.Owner.Installation == sweep.Installation {
				if set := (identity{r.Owner, r.Set}); objects[set] == nil {
					sets, objects[set] = append(sets, set), map[kube.Address]*kube.Object{}
				}
				objects[identity{r.Owner, r.Set}][a] = claimed[a]
			}
		}
	}
	var errs []error
	for _, set := range sets {
		gone, err := sweep.Gone(ctx, set.owner)
		if err == nil && gone {
			swept := router.Swept{Owner: set.owner, Router: set.name}
			s, _ := newSet(cluster, Config{Owner: set.owner, Name: set.name}) // The cluster has been checked.
			s.exactUID = true
			swept.Plan, err = s.newCall(ctx, sweep.DryRun).releaseAll(ctx, objects[set], sweep.Keep)
			swept.Result.Done, swept.Result.Settled = err == nil && !sweep.DryRun, err == nil && !sweep.DryRun
			all = append(all, swept)
			s.objects.Forget()
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", set.owner, err))
		}
	}
	return all, errors.Join(errs...)
}
