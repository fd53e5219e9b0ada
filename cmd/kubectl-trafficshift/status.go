package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/routing"
)

func statusCommand() command {
	return command{
		name: "status", takesOwner: true, usage: "status [[KIND/]NAME | CLAIM] [flags]",
		summary: "Show what was asked for, what each route does, and what is being waited for",
		details: `It lists every claim in the namespace, whoever owns it, and writes nothing.

Examples:
  ` + program + ` status -n shop
  ` + program + ` status rollout/web --watch
  ` + program + ` status httproute/web
  ` + program + ` status -A -o json`,
		bind: func(flags *pflag.FlagSet) action {
			everywhere := flags.BoolP("all-namespaces", "A", false, "Show the claims of all namespaces")
			watches := flags.BoolP("watch", "w", false, "Print it again whenever it changes, until interrupted")
			wantsJSON := bindOutput(flags)
			return func(ctx context.Context, s *session, args []string) error {
				asJSON, err := wantsJSON()
				if err != nil {
					return err
				}
				if len(args) > 1 {
					return fmt.Errorf("unexpected argument %q; name one owner, as KIND/NAME", args[1])
				}
				c, err := s.connect()
				if err != nil {
					return err
				}
				if *everywhere {
					c.namespace = ""
				}
				show := func(s *session) error { return status(ctx, s, c, strings.Join(args, ""), asJSON) }
				if *watches {
					watch(ctx, s, show)
					return nil
				}
				return show(s)
			}
		},
	}
}

const watchInterval = 2 * time.Second

// watch goes on after an error, since a claim may be yet to come and a server may be back soon.
func watch(ctx context.Context, s *session, show func(*session) error) {
	for last := [2]string{}; ctx.Err() == nil; {
		var out, errOut strings.Builder
		buffered := *s
		buffered.out, buffered.errOut = terminal{&out}, terminal{&errOut}
		for _, err := range split(show(&buffered)) {
			buffered.errOut.printf("error: %s\n", inOurWords(err.Error()))
		}
		if now := [2]string{out.String(), errOut.String()}; now != last && ctx.Err() == nil {
			s.errOut.print("--- " + time.Now().Format(time.TimeOnly) + "\n" + now[1])
			s.out.print(now[0])
			last = now
		}
		select {
		case <-ctx.Done():
		case <-time.After(watchInterval):
		}
	}
}

func status(ctx context.Context, s *session, c connection, name string, asJSON bool) error {
	claims, err := findClaims(ctx, s, c, name)
	switch {
	case err != nil && len(claims) == 0:
		return err
	case asJSON:
		return errors.Join(err, s.out.printJSON(reportOf(claims)))
	case len(claims) == 0:
		s.errOut.printf("No claims found%s.\n", inNamespace(c.namespace))
	}
	for i, claim := range claims {
		if i > 0 {
			s.out.print("\n")
		}
		printClaim(s.out, claim)
	}
	return err
}

// findClaims returns those in the connection's namespace that have a name, or all for "". Beside an
// error, it returns those that it could see.
func findClaims(ctx context.Context, s *session, c connection, name string) (found []router.Claim, _ error) {
	query := router.ClaimQuery{Namespace: c.namespace, Settings: s.settings()}
	claims, err := routing.Claims(ctx, c.cluster, s.scope, query)
	if len(claims) == 0 && errors.Is(err, router.ErrRetry) {
		return nil, split(err)[0] // The server is out of reach, which every other kind would say again.
	}
	others, failure := routing.OtherClaims(ctx, c.cluster, s.scope, query)
	for _, err := range split(failure) {
		s.errOut.printf("Warning: there may be claims of other providers: %s\n", err.Error())
	}
	claims = append(claims, others...)
	for _, claim := range claims {
		if name == "" || isNamed(claim, name) {
			found = append(found, withManualAdvice(claim))
		}
	}
	if len(found) == 0 && name != "" && err == nil {
		return nil, fmt.Errorf("%q has no claim%s; '%s status -A' lists them all", name, inNamespace(c.namespace), program)
	}
	return found, err
}

// isNamed takes a claim's ID, its owner's name or UID, or KIND/NAME of its owner or of one of its objects.
func isNamed(claim router.Claim, name string) bool {
	kind, rest, hasKind := strings.Cut(name, "/")
	if !hasKind {
		return name == claim.ID || name == claim.Owner.Name || name == claim.Owner.UID
	}
	isObject := func(ref diff.Ref) bool { return ref.Name == rest && strings.EqualFold(ref.Kind, kindNamed(kind)) }
	return claim.Owner.Name == rest && strings.EqualFold(claim.Owner.Kind, kind) || slices.ContainsFunc(claim.Objects, isObject)
}

// withManualAdvice says that the next write of a claim which was made by hand will not come by itself.
func withManualAdvice(claim router.Claim) router.Claim {
	if claim.Owner.Installation == installation && claim.Err == nil && !claim.Result.Done {
		claim.Result.Message += " No controller will see to that: run the command again."
	}
	return claim
}

func inNamespace(namespace string) string {
	if namespace == "" {
		return ""
	}
	return " in namespace " + namespace
}

// describeOwner returns "Kind namespace/name".
func describeOwner(owner ownership.Owner) string {
	if owner.Name == "" {
		return "An unknown owner"
	}
	return cmp.Or(owner.Kind, "Owner") + " " + strings.TrimPrefix(owner.Namespace+"/"+owner.Name, "/")
}
