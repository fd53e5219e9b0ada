package owned

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// maxConflicts is how often an object is read and built again before a call gives up on it.
const maxConflicts = 8

// call is one Apply, Plan or Finalize.
type call struct {
	*set
	dryRun bool
	// proof looks the owner up, at most once.
	proof func() (ownership.Proof, error)
}

func (s *set) newCall(ctx context.Context, dryRun bool) call {
	return call{s, dryRun, sync.OnceValues(func() (ownership.Proof, error) { return s.objects.Prove(ctx, s.Owner) })}
}

// change is what is to be done to one object.
type change struct {
	step  diff.Step
	write func(ctx context.Context) error
}

// task works out the change to one object, which is nil if it does not exist. It returns nil for none.
type task struct {
	at   kube.Address
	plan func(ctx context.Context, live *kube.Object) (*change, error)
}

func (s *set) Plan(ctx context.Context, objects ...runtime.Object) (diff.Plan, error) {
	plan, err := s.newCall(ctx, true).apply(ctx, objects)
	if err != nil {
		return nil, err
	}
	return plan, nil
}

func (s *set) Apply(ctx context.Context, objects ...runtime.Object) (diff.Plan, error) {
	return s.newCall(ctx, false).apply(ctx, objects)
}

func (c call) apply(ctx context.Context, objects []runtime.Object) (plan diff.Plan, _ error) {
	all, err := c.read(objects)
	if err != nil {
		return nil, err
	}
	var namespaces []string
	for _, d := range all {
		namespaces = append(namespaces, d.at.Namespace)
	}
	claimed, err := c.claimed(ctx, namespaces, false)
	if err != nil {
		return nil, err
	}
	wanted := make(map[identity]bool, len(all))
	for _, first := range []bool{true, false} {
		// In a plan, the server cannot judge what is in a namespace, or of a kind, that does not exist yet.
		isUnjudged := c.dryRun && slices.ContainsFunc(plan, func(step diff.Step) bool { return step.Action == diff.Create })
		var tasks []task
		for _, d := range all {
			if d.holdsOthers() != first {
				continue
			}
			err := c.resolve(ctx, &d)
			isInNewNamespace := slices.ContainsFunc(plan, func(step diff.Step) bool {
				return step.Action == diff.Create && step.Object == diff.Ref{Kind: "Namespace", Name: d.at.Namespace}
			})
			switch wanted[identityOf(d.at)] = true; {
			case isUnjudged && (isInNewNamespace || errors.Is(err, router.ErrUnsupported)):
				plan = append(plan, stepBetween(d.at, nil, d.body))
			case err != nil:
				return plan, err
			default:
				tasks = append(tasks, task{d.at, func(ctx context.Context, live *kube.Object) (*change, error) { return c.keep(ctx, d, live) }})
			}
		}
		steps, err := c.run(ctx, tasks, claimed)
		if plan = append(plan, steps...); err != nil {
			return plan, err
		}
	}
	maps.DeleteFunc(claimed, func(a kube.Address, _ *kube.Object) bool { return wanted[identityOf(a)] })
	steps, err := c.releaseAll(ctx, claimed, false)
	return append(plan, steps...), err
}

// run plans every task, and then makes the changes. known has objects that need not be read.
func (c call) run(ctx context.Context, tasks []task, known map[kube.Address]*kube.Object) (plan diff.Plan, _ error) {
	changes, errs := make([]*change, len(tasks)), make([]error, len(tasks))
	kube.InParallel(len(tasks), func(i int) { changes[i], errs[i] = c.attempt(ctx, tasks[i], known[tasks[i].at], false) })
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	if !c.dryRun && slices.ContainsFunc(changes, func(one *change) bool { return one != nil }) {
		kube.InParallel(len(tasks), func(i int) {
			for conflicts := 0; changes[i] != nil && errs[i] == nil; conflicts++ {
				if errs[i] = changes[i].write(ctx); !errors.Is(errs[i], driver.ErrConflict) || conflicts == maxConflicts {
					return
				}
				changes[i], errs[i] = c.attempt(ctx, tasks[i], nil, true)
			}
		})
	}
	for i, one := range changes {
		if one != nil && errs[i] == nil {
			plan = append(plan, one.step)
		}
	}
	return plan, errors.Join(errs...)
}

// attempt plans a task. Whatever fails on an object that may have been stale is tried again on a live read.
func (c call) attempt(ctx context.Context, t task, object *kube.Object, live bool) (planned *change, err error) {
	for range maxConflicts {
		if object == nil {
			if object, err = c.objects.Get(ctx, t.at, live); err != nil {
				return nil, err
			}
		}
		if !live && object != nil && len(entriesOf(object)) == 0 { // Many caches drop managedFields.
			object, live = nil, true
			continue
		}
		if planned, err = t.plan(ctx, object); !errors.Is(err, driver.ErrConflict) && (live || !errors.Is(err, router.ErrOwned)) {
			break
		}
		object, live = nil, true
	}
	return planned, err
}

// stepBetween describes a write by an object's content before and after it. before is nil for a creation.
func stepBetween(a kube.Address, before *kube.Object, after kube.Tree) diff.Step {
	step, was := diff.Step{Action: diff.Create, Object: a.Ref()}, kube.Tree{}
	if before != nil {
		step.Action, was = diff.Update, contentOf(before.Body)
	}
	baseline, _ := diff.NewBaseline(was) // What was decoded from JSON always compares.
	step.Changes, _ = baseline.Compare(contentOf(after), diff.AllPresent())
	return step.Redacted()
}

// contentOf leaves out an object's name, its marks, and what the server keeps for itself.
func contentOf(object kube.Tree) kube.Tree {
	content, metadata := maps.Clone(object), jsontree.With(nil, jsontree.Get(object, "metadata", "finalizers"), "finalizers")
	for _, field := range []string{"labels", "annotations"} {
		values := kube.Tree{}
		maps.Copy(values, jsontree.Map(object, "metadata", field))
		maps.DeleteFunc(values, func(key string, _ any) bool { return strings.HasPrefix(key, ownership.KeyPrefix) })
		metadata[field] = values
	}
	maps.DeleteFunc(content, func(key string, _ any) bool { return key == "apiVersion" || key == "kind" || key == "status" })
	content["metadata"] = metadata
	if len(jsontree.Map(metadata, "labels"))+len(jsontree.Map(metadata, "annotations")) == 0 && metadata["finalizers"] == nil {
		delete(content, "metadata")
	}
	maps.DeleteFunc(metadata, func(key string, value any) bool { return key != "finalizers" && len(jsontree.Map(value)) == 0 })
	return content
}
