// Kubectl-trafficshift shows what trafficshift is doing in a cluster, shifts traffic by hand, and hands back
// what an owner has left. With it on the PATH, run "kubectl trafficshift --help".
package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/routing"
)

const program = "kubectl trafficshift"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

// version is set by a release.
var version string

// command is a subcommand. bind declares its flags, and returns what runs it with the remaining arguments.
type command struct {
	name, usage, summary, details string
	// takesOwner has the shell complete its argument with the owners that have claims.
	takesOwner bool
	bind       func(*pflag.FlagSet) action
}

type action func(ctx context.Context, s *session, args []string) error

// run returns the exit code, which is 1 for any failure, as kubectl's is.
func run(ctx context.Context, args []string, in io.Reader, out, errOut io.Writer) int {
	s := &session{in: in, out: terminal{out}, errOut: terminal{errOut}}
	root := newRoot(s)
	root.SetArgs(append([]string{}, args...)) // For nil, cobra would take the process's own.
	root.SetOut(out)
	root.SetErr(errOut)
	err := root.ExecuteContext(ctx)
	for _, err := range split(err) {
		s.errOut.printf("error: %s\n", inOurWords(inFileTerms(err)))
	}
	if err != nil {
		return 1
	}
	return 0
}

func newRoot(s *session) *cobra.Command {
	root := &cobra.Command{
		Use: "kubectl-trafficshift", Short: "Show and shift the traffic between versions of a service",
		Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: program},
		Version:     cmp.Or(version, moduleVersion()), SilenceErrors: true, SilenceUsage: true, DisableSuggestions: true,
	}
	s.bind(root.PersistentFlags())
	root.SetFlagErrorFunc(func(c *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, c.CommandPath())
	})
	// As in kubectl, the thirty flags that say which cluster to use would bury a command's own.
	root.SetUsageTemplate(`{{if .HasAvailableSubCommands}}Commands:{{range .Commands}}{{if .IsAvailableCommand}}
  {{rpad .Name .NamePadding}} {{.Short}}{{end}}{{end}}
{{else}}Flags:
{{.LocalFlags.FlagUsages}}
Usage:
  {{.UseLine}}
{{end}}
Use "` + program + ` options" for the flags that every command takes, such as --namespace and --context.
`)
	for _, c := range []command{statusCommand(), checkCommand(), planCommand(), applyCommand(), finalizeCommand()} {
		verb := &cobra.Command{Use: c.usage, Short: c.summary, Long: c.summary + "\n\n" + c.details, ValidArgsFunction: cobra.NoFileCompletions}
		act := c.bind(verb.Flags())
		verb.RunE = func(verb *cobra.Command, args []string) error { return act(verb.Context(), s, args) }
		if c.takesOwner {
			verb.ValidArgsFunction = s.completeOwner
		}
		root.AddCommand(verb)
	}
	root.AddCommand(&cobra.Command{Use: "options", Short: "List the flags that every command takes", Run: func(*cobra.Command, []string) {
		s.out.print(root.PersistentFlags().FlagUsages())
	}}, &cobra.Command{Use: "version", Short: "Print the version", Run: func(*cobra.Command, []string) { s.out.printf("%s\n", root.Version) }})
	return root
}

func moduleVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// completeOwner offers what it can find. A shell has no place for an error.
func (s *session) completeOwner(verb *cobra.Command, args []string, _ string) (owners []string, _ cobra.ShellCompDirective) {
	if c, err := s.connect(); err == nil && len(args) == 0 {
		claims, _ := routing.Claims(verb.Context(), c.cluster, s.scope, router.ClaimQuery{Namespace: c.namespace})
		for _, claim := range claims {
			if claim.Owner.Name != "" {
				owners = append(owners, escape(strings.ToLower(claim.Owner.Kind)+"/"+claim.Owner.Name))
			}
		}
	}
	return slices.Compact(owners), cobra.ShellCompDirectiveNoFileComp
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
