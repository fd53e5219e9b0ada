package engine

import (
	"context"
	"strings"

	"github.com/go-logr/logr"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/view"
	"github.com/trafficshift/trafficshift/router"
)

// maxLoggedChanges bounds the text of one write in the log, in bytes.
const maxLoggedChanges = 2000

func (e *engine[B]) withIdentity(log logr.Logger) logr.Logger {
	return log.WithValues("owner", e.config.Identity.Owner.String(), "router", e.config.Identity.Router, "cluster", e.config.Location)
}

func (e *engine[B]) logWrite(log logr.Logger, step diff.Step) {
	_, changes, _ := strings.Cut(diff.Plan{step}.String(), "\n")
	changes = strings.Join(strings.Fields(changes), " ")
	changes = strings.ToValidUTF8(changes[:min(len(changes), maxLoggedChanges)], "")
	e.withIdentity(log).Info("Wrote an object", "action", step.Action, "object", step.Object.String(), "note", step.Note, "changes", changes)
}

// announce tells the log and the Observer how a call ended. last has what the call has read and written.
func (e *engine[B]) announce(ctx context.Context, last *view.View[B], event router.Event) {
	event.Owner, event.Router = e.config.Identity.Owner, e.config.Identity.Router
	if log := logr.FromContextOrDiscard(ctx).V(1); log.Enabled() && event.Err == nil {
		e.withIdentity(log).Info("Checked traffic", "writes", len(event.Result.Changes), "done", event.Result.Done, "reason", event.Result.Reason, "message", event.Result.Message)
	}
	if observer := e.config.Settings.Observer; observer != nil {
		if event.Err == nil && event.Want != nil {
			seen, _ := e.observe(ctx, last) // The call has read it all already.
			event.Routes = seen.Routes
		}
		observer.Observe(ctx, event)
	}
}
