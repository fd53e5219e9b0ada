package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

type finalizeFlags struct {
	progress
	keep, yes bool
	dryRun    func() (bool, error)
}

func finalizeCommand() command {
	return command{
		name: "finalize", takesOwner: true, usage: "finalize ([KIND/]NAME | CLAIM) [flags]",
		summary: "Hand back the routes that an owner has left",
		details: `It restores the routes as they were written, and deletes what was generated. That undoes a promotion
which the routes' own manifests do not have yet; --keep leaves the traffic where it is.
It shows the plan, and asks before it writes.

Examples:
  ` + program + ` finalize rollout/web --dry-run
  ` + program + ` finalize web --keep --yes`,
		bind: func(flags *pflag.FlagSet) action {
			var f finalizeFlags
			f.bind(flags)
			flags.BoolVar(&f.keep, "keep", false, "Drop the claim, and leave the routing as it is")
			flags.BoolVarP(&f.yes, "yes", "y", false, "Do not ask")
			f.dryRun = bindDryRun(flags)
			return f.run
		},
	}
}

func (f *finalizeFlags) run(ctx context.Context, s *session, args []string) error {
	onlyPlans, err := f.dryRun()
	switch {
	case len(args) != 1 || args[0] == "":
		return fmt.Errorf("name one owner, as '%s status' shows it: NAME, KIND/NAME, or the ID of a claim", program)
	case err != nil:
		return err
	}
	c, err := s.connect()
	if err != nil {
		return err
	}
	claims, err := findClaims(ctx, s, c, args[0])
	if len(claims) == 0 {
		return err
	}
	for _, err := range split(err) {
		s.errOut.printf("Warning: it may have other claims: %s\n", err.Error())
	}
	handle, err := handleOf(claims)
	if err != nil {
		return err
	}
	return f.finalize(ctx, s, handle, claims[0], onlyPlans)
}

// finalize takes any one of the owner's claims, to say whose they are.
func (f *finalizeFlags) finalize(ctx context.Context, s *session, handle router.Router, claim router.Claim, onlyPlans bool) error {
	var opts []router.Option
	if f.keep {
		opts = append(opts, router.Keep())
	}
	plan, err := router.PlanFinalize(ctx, handle, opts...)
	if err != nil {
		return err
	}
	s.out.printPlan(plan)
	owner := describeOwner(claim.Owner)
	if claim.Proof == ownership.Present {
		s.errOut.printf("Warning: %s still exists. If its controller runs, it will take the routes again.\n", owner)
	} else if claim.Owner.Installation != installation {
		s.errOut.printf("Warning: there is no telling from here whether %s is alive, as it may be in another cluster. If its controller runs, it will take the routes again.\n", owner)
	}
	if onlyPlans {
		return nil
	}
	if !f.yes {
		if err := confirm(ctx, s, "Finalize "+owner+"?"); err != nil {
			return err
		}
	}
	return f.untilDone(ctx, s, func(ctx context.Context, more ...router.Option) (router.Result, error) {
		return handle.Finalize(ctx, slices.Concat(opts, more)...)
	})
}

// handleOf returns one router for all the claims of an owner, so that none removes what another still routes to.
func handleOf(claims []router.Claim) (router.Router, error) {
	var members []router.Member
	var choices []string
	for _, claim := range claims {
		if claim.Handle == nil {
			return nil, claim.Err
		}
		members = append(members, router.Member{Name: claim.Router, Router: claim.Handle})
		choices = append(choices, cmp.Or(claim.Owner.UID, claim.ID)+" for "+describeOwner(claim.Owner))
	}
	switch {
	case slices.ContainsFunc(claims, func(claim router.Claim) bool { return claim.Owner != claims[0].Owner }):
		return nil, fmt.Errorf("several owners have that name; give one of these instead: %s", strings.Join(slices.Compact(choices), ", "))
	case len(members) == 1:
		return members[0].Router, nil
	}
	return router.Combine(members...)
}

func confirm(ctx context.Context, s *session, question string) error {
	s.errOut.printf("%s [y/N] ", question)
	answers := make(chan string, 1)
	go func() { // A read cannot be cancelled, and Ctrl-C must end the question.
		line, _ := bufio.NewReader(s.in).ReadString('\n')
		answers <- line
	}()
	var answer string
	select {
	case answer = <-answers:
	case <-ctx.Done():
	}
	if slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
		return nil
	}
	if answer == "" {
		s.errOut.print("\n")
		return errors.New("there was no answer, so nothing was written; in a script, pass --yes")
	}
	return errors.New("nothing was written")
}
