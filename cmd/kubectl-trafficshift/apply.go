package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/dynamic"

	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/routing"
)

// Records store these, so they must never change.
const (
	manualKind   = "Manual"
	installation = "kubectl-trafficshift"
)

const exampleFile = `A file looks like this:

  routes:
  - {kind: HTTPRoute, name: web}
  traffic:
    stable: {service: web}
    canaries:
    - {service: web-canary, percent: 10}`

func planCommand() command {
	return command{
		name: "plan", usage: "plan (-f FILE | --route KIND/NAME --stable SERVICE) [flags]",
		summary: "Show what apply would write",
		details: "It supposes that the backends become ready, and writes nothing. " + exampleFile + `

Examples:
  ` + program + ` plan -f traffic.yaml
  ` + program + ` plan --route httproute/web --stable web --canary web-canary --percent 10`,
		bind: func(flags *pflag.FlagSet) action {
			var given requestFlags
			given.bind(flags)
			wantsJSON := bindOutput(flags)
			return func(ctx context.Context, s *session, args []string) error {
				asJSON, err := wantsJSON()
				if err != nil {
					return err
				}
				job, err := prepare(ctx, s, given, args)
				if err != nil {
					return err
				}
				return job.printPlan(ctx, s, asJSON)
			}
		},
	}
}

func applyCommand() command {
	return command{
		name: "apply", usage: "apply (-f FILE | --route KIND/NAME --stable SERVICE) [flags]",
		summary: "Shift traffic, and wait until it is as asked",
		details: "It refuses a route that a controller owns. Nothing watches the routes once it has ended.\n" + exampleFile + `

Examples:
  ` + program + ` apply -f traffic.yaml
  ` + program + ` apply --route httproute/web --stable web --canary web-canary --percent 10
  ` + program + ` apply --route vs/web --stable web --stable-revision version=v1 --canary-revision version=v2 --header x-beta=1
  ` + program + ` apply --route httproute/web --stable web    # send everything back`,
		bind: func(flags *pflag.FlagSet) action {
			var given requestFlags
			var waiting progress
			given.bind(flags)
			waiting.bind(flags)
			dryRun := bindDryRun(flags)
			return func(ctx context.Context, s *session, args []string) error {
				onlyPlans, err := dryRun()
				if err != nil {
					return err
				}
				job, err := prepare(ctx, s, given, args)
				if err != nil {
					return err
				}
				if onlyPlans {
					return job.printPlan(ctx, s, false)
				}
				err = waiting.untilDone(ctx, s, func(ctx context.Context, opts ...router.Option) (router.Result, error) {
					return job.router.Apply(ctx, job.Traffic, opts...)
				})
				if err != nil {
					return withHolder(err)
				}
				seen, err := job.router.Observe(ctx)
				if err == nil {
					printRoutes(s.out, seen.Routes)
				}
				return err
			}
		},
	}
}

// job is a valid request, and its router.
type job struct {
	request
	connection connection
	router     router.Router
}

func (j job) printPlan(ctx context.Context, s *session, asJSON bool) error {
	plan, err := j.router.Plan(ctx, j.Traffic)
	switch {
	case err != nil:
		return withHolder(err)
	case asJSON:
		return s.out.printJSON(plan)
	}
	s.out.printPlan(plan)
	return nil
}

// newJob makes no request.
func newJob(s *session, given requestFlags, args []string) (j job, err error) {
	if j.request, err = given.read(args, s.in); err != nil {
		return j, err
	}
	if problems := validation.IsDNS1123Subdomain(j.Name); len(problems) > 0 {
		return j, fmt.Errorf("the name %q is not valid: %s", j.Name, problems[0])
	}
	if chosen := s.overrides.Context.Namespace; chosen != "" && j.Namespace != "" && chosen != j.Namespace {
		return j, fmt.Errorf("the file's namespace is %q, and --namespace is %q", j.Namespace, chosen)
	}
	if j.connection, err = s.connect(); err != nil {
		return j, err
	}
	j.Namespace = cmp.Or(j.Namespace, j.connection.namespace)
	j.router, err = routing.New(j.connection.cluster, routing.Config{
		Owner:     ownership.Owner{Kind: manualKind, Namespace: j.Namespace, Name: j.Name, Installation: installation},
		Namespace: j.Namespace, Spec: j.Spec, Scope: s.scope, Settings: s.settings(),
	})
	return j, err
}

// prepare is newJob, and refuses what a controller would wait for or take.
func prepare(ctx context.Context, s *session, given requestFlags, args []string) (job, error) {
	j, err := newJob(s, given, args)
	if err == nil {
		err = j.router.Validate(j.Traffic)
	}
	if err == nil {
		err = refuseControlled(ctx, j.connection, j.request)
	}
	if err == nil {
		err = checkBackends(ctx, s, j.connection, j.request)
	}
	return j, err
}

// checkBackends refuses a Service that does not exist. A router would wait for it, as suits a controller,
// and meanwhile take the traffic off the canary that was meant. Here it is most likely a typing error.
func checkBackends(ctx context.Context, s *session, c connection, r request) error {
	backends := []router.Backend{r.Traffic.Stable}
	for _, canary := range r.Traffic.Canaries {
		if canary.Percent > 0 || len(canary.Match) > 0 || canary.Mirror != nil {
			backends = append(backends, canary.Backend())
		}
	}
	for _, b := range backends {
		// If it cannot be checked, the router will say so.
		switch health, _ := c.cluster.Readiness().Check(ctx, router.Probe{Namespace: r.Namespace, Backend: b}); {
		case health == router.Missing:
			return fmt.Errorf("there is no %s %s in namespace %s", cmp.Or(b.Kind, "Service"), cmp.Or(b.CloneOf, b.Service), cmp.Or(b.Namespace, r.Namespace))
		case health == router.Empty && !r.AssumeReady:
			s.errOut.printf("Warning: %s has no ready pod.\n", b.String())
		}
	}
	return nil
}

// refuseControlled is for the controllers that do not use this library, and so leave no claim. One
// that has generated a route would undo our edit, in its own time.
func refuseControlled(ctx context.Context, c connection, r request) error {
	client, err := dynamic.NewForConfig(c.config)
	if err != nil {
		return err
	}
	for _, route := range r.Routes {
		served, err := c.cluster.Served(ctx, slices.DeleteFunc(routing.RouteKinds(), func(kind kube.Kind) bool { return kind.Kind != route.Kind })...)
		if err != nil {
			return err
		}
		if len(served) == 0 {
			return fmt.Errorf("the cluster does not have the kind %s", route.Kind)
		}
		namespace := cmp.Or(route.Namespace, r.Namespace)
		object, err := client.Resource(served[0].GroupVersionResource()).Namespace(namespace).Get(ctx, route.Name, metav1.GetOptions{})
		if err != nil {
			return fmt.Errorf("in namespace %s: %w", namespace, err)
		}
		if controller := metav1.GetControllerOf(object); controller != nil {
			return fmt.Errorf("%s %s/%s is controlled by %s %s, which would undo any edit; change that instead",
				route.Kind, namespace, route.Name, controller.Kind, controller.Name)
		}
	}
	return nil
}

// withHolder adds what to do about a route that is someone else's.
func withHolder(err error) error {
	refusal, ok := errors.AsType[*router.Error](err)
	if !ok || refusal.Holder == nil {
		return err
	}
	holder := *refusal.Holder
	advice := fmt.Errorf("change the traffic through %s; if that is gone, run '%s finalize -n %s %s/%s' first",
		describeOwner(holder), program, refusal.Object.Namespace, strings.ToLower(holder.Kind), holder.Name)
	if holder.Installation == installation {
		advice = fmt.Errorf("it was shifted by hand under another name; pass --name %s", holder.Name)
	}
	return errors.Join(err, advice)
}
