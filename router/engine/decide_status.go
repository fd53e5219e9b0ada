package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/safety"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/router"
)

// gatewayStatus is what gateways say of the route objects as they were read.
type gatewayStatus struct {
	// unaccepted lists the objects of which a gateway may still be using an older version.
	unaccepted []diff.Ref
	rejected   error
}

// drainsOf returns a record's drains. Those that were waiting for the gateway begin now, if it has accepted their object.
func (s gatewayStatus) drainsOf(ref diff.Ref, mine *record.Record, timer wait.Timer) []record.Drain {
	drains := mine.GetDraining()
	if !slices.ContainsFunc(drains, func(d record.Drain) bool { return d.Unaccepted }) || slices.Contains(s.unaccepted, ref) {
		return drains
	}
	drains = slices.Clone(drains)
	for i, d := range drains {
		if d.Unaccepted {
			drains[i].Since, drains[i].Unaccepted = timer.Start(), false
		}
	}
	return drains
}

func readStatus[B any](ctx context.Context, snap *snapshot[B], look *lookups[B]) (status gatewayStatus, waits []wait.Wait, _ error) {
	if snap.config.StatusReporter == nil || snap.goal.isPlan() {
		return status, nil, nil
	}
	for _, o := range snap.routeObjects {
		if o.claims.Mine == nil {
			continue
		}
		result, rejected := snap.config.Status(o.live)
		if !o.configured() {
			// What we hand back is the user's, whether or not a gateway accepts it or ever answers. We
			// wait only for one that is known to be behind, and only while that can save a request.
			if rejected != nil || result.Reason != router.ReasonPending || snap.goal.force {
				continue
			}
			inUse, err := anyServes(ctx, look, o.claims.Mine.Draining)
			if err != nil {
				return status, nil, err
			}
			if !inUse {
				continue
			}
			result.Message += " If the gateway is gone, pass the option router.Force."
		}
		switch {
		case rejected != nil:
			status.rejected = rejected
		case result.Done:
			continue
		default:
			waits = append(waits, statusWait(o.ref, result))
		}
		status.unaccepted = append(status.unaccepted, o.ref)
	}
	return status, waits, nil
}

// statusWait makes sure that a status which is not Done holds Done up, whatever reason it gives.
func statusWait(ref diff.Ref, status router.Result) wait.Wait {
	w := wait.Wait{Reason: status.Reason, Message: cmp.Or(status.Message, fmt.Sprintf("Waiting for %s to be accepted.", ref))}
	if wait.Report([]wait.Wait{w}, wait.Call{}).Done {
		w.Reason = router.ReasonPending
	}
	return w
}

func anyServes(ctx context.Context, look safety.Lookups, drains []record.Drain) (bool, error) {
	for _, d := range drains {
		health, err := look.Health(ctx, router.Probe{Backend: d.Backend})
		if err != nil || safety.Serves(health) {
			return err == nil, err
		}
	}
	return false, nil
}
