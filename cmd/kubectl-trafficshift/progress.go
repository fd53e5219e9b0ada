package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/trafficshift/trafficshift/router"
)

// pollInterval is short, since a person is watching.
const pollInterval = time.Second

// progress is the flags of a command that calls a router until it is Done.
type progress struct {
	timeout time.Duration
	force   bool
}

func (p *progress) bind(flags *pflag.FlagSet) {
	flags.DurationVar(&p.timeout, "timeout", 5*time.Minute, "How long to wait; 0 means for ever")
	flags.BoolVar(&p.force, "force", false, "Wait neither for ready pods nor for proxies. Requests may fail")
}

// untilDone says each thing once: a write, a warning, or a new reason to wait.
func (p *progress) untilDone(ctx context.Context, s *session, call func(context.Context, ...router.Option) (router.Result, error)) error {
	var opts []router.Option
	if p.force {
		opts = append(opts, router.Force())
	}
	// The first call gets its answer however short the timeout, so that there is a reason to give.
	callCtx, deadline := ctx, ctx
	if p.timeout != 0 {
		var cancel context.CancelFunc
		deadline, cancel = context.WithTimeout(ctx, p.timeout)
		defer cancel()
	}
	warned, said := map[string]bool{}, ""
	warn := func(message string) {
		if !warned[message] {
			warned[message] = true
			s.errOut.printf("Warning: %s\n", inOurWords(message))
		}
	}
	for ; ; callCtx = deadline {
		result, err := call(callCtx, opts...)
		printWrites(s.out, result)
		for _, drift := range result.Drift {
			warn(drift.Object.String() + ": " + drift.Message)
		}
		for _, warning := range result.Warnings {
			warn(warning.Message)
		}
		switch {
		case err != nil && callCtx.Err() != nil: // What was said last is the better reason.
		case isLasting(err):
			return err
		case err != nil:
			warn(err.Error())
		case result.Message != said:
			said = result.Message
			s.out.printf("%s. %s\n", string(result.Reason), inOurWords(said))
		}
		if err == nil && result.Done {
			return nil
		}
		select {
		case <-time.After(min(cmp.Or(result.RequeueAfter, pollInterval), pollInterval)):
		case <-deadline.Done():
			why := "timed out after " + p.timeout.String()
			if ctx.Err() != nil {
				why = "interrupted"
			}
			return fmt.Errorf("%s; what was written stays, and the same command carries on. %s", why, cmp.Or(said, "No call has succeeded."))
		}
	}
}

// isLasting reports whether any part of an error would be the same at the next call.
func isLasting(err error) bool {
	for _, err := range split(err) {
		if !errors.Is(err, router.ErrRetry) {
			return true
		}
	}
	return false
}

func printWrites(out terminal, result router.Result) {
	last := ""
	for _, step := range result.Changes {
		if line := step.Object.String() + " " + string(step.Action) + "d"; line != last {
			last = line
			out.printf("%s\n", line)
		}
	}
}
