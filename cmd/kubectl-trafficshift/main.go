// Kubectl-trafficshift shows what trafficshift is doing in a cluster, shifts traffic by hand, and hands back
// what an owner has left. With it on the PATH, run "kubectl trafficshift --help".
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/pflag"
)

const program = "kubectl trafficshift"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

// command is a subcommand. bind declares its flags, and returns what runs it with the remaining arguments.
type command struct {
	name, usage, summary, details string
	bind                          func(*pflag.FlagSet) action
}

type action func(ctx context.Context, s *session, args []string) error

func commands() []command {
	return []command{statusCommand(), checkCommand(), planCommand(), applyCommand(), finalizeCommand()}
}

// run returns the exit code, which is 1 for any failure, as kubectl's is.
func run(ctx context.Context, args []string, in io.Reader, out, errOut io.Writer) int {
	s := &session{in: in, out: terminal{out}, errOut: terminal{errOut}}
	err := dispatch(ctx, s, args)
	for _, err := range split(err) {
		s.errOut.printf("error: %s\n", inOurWords(err.Error()))
	}
	if err != nil {
		return 1
	}
	return 0
}

func dispatch(ctx context.Context, s *session, args []string) error {
	global := newFlagSet()
	s.bind(global)
	global.SetInterspersed(false)
	if err := global.Parse(args); err != nil && !errors.Is(err, pflag.ErrHelp) {
		return fmt.Errorf("%w; see '%s --help'", err, program)
	}
	args = global.Args()
	if len(args) > 0 && args[0] == "help" {
		args = append(args[1:], "--help")
	}
	if len(args) == 0 || args[0] == "--help" {
		printOverview(s.out)
		return nil
	}
	if args[0] == "options" {
		s.out.print("Every command takes these flags:\n\n" + global.FlagUsages())
		return nil
	}
	at := slices.IndexFunc(commands(), func(c command) bool { return c.name == args[0] })
	if at < 0 {
		return fmt.Errorf("unknown command %q; see '%s --help'", args[0], program)
	}
	c, flags := commands()[at], newFlagSet()
	act := c.bind(flags)
	ownFlags := flags.FlagUsages()
	flags.AddFlagSet(global)
	switch err := flags.Parse(args[1:]); {
	case errors.Is(err, pflag.ErrHelp):
		s.out.print(fmt.Sprintf("%s\n\n%s\n\nFlags:\n%s\nUsage:\n  %s %s\n\n%s", c.summary, c.details, ownFlags, program, c.usage, optionsHint))
		return nil
	case err != nil:
		return fmt.Errorf("%w; see '%s %s --help'", err, program, c.name)
	}
	return act(ctx, s, flags.Args())
}

const optionsHint = "Use \"" + program + " options\" for the flags that every command takes, such as --namespace and --context.\n"

func newFlagSet() *pflag.FlagSet {
	flags := pflag.NewFlagSet(program, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.Usage = func() {}
	return flags
}

func printOverview(out terminal) {
	out.print("Show and shift the traffic between versions of a service.\n\nCommands:\n")
	for _, c := range commands() {
		out.printf("  %-10s%s\n", c.name, c.summary)
	}
	out.print("\nUse \"" + program + " COMMAND --help\" for more about a command.\n" + optionsHint)
}

// split returns the errors that errors.Join has joined, so that each gets a line.
func split(err error) (errs []error) {
	joined, isJoined := err.(interface{ Unwrap() []error })
	switch {
	case isJoined:
		for _, err := range joined.Unwrap() {
			errs = append(errs, split(err)...)
		}
	case err != nil:
		errs = []error{err}
	}
	return errs
}
