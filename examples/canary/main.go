// Canary walks a whole rollout, and shows the diff and the shares of each step.
//
// It runs on an in-memory cluster unless it is given -kubeconfig. With -f it shifts the routes
// in your own manifests. On a real cluster it creates those of the manifests' objects that are
// missing, uses the others as they are, and at the end deletes what it created.
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"time"
)

//go:embed demo.yaml
var demo []byte

type options struct {
	files               []string
	kubeconfig, service string
	stable, canary      string
	dryRun              bool
	settle, timeout     time.Duration
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "canary:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) (err error) {
	var o options
	flags := flag.NewFlagSet("canary", flag.ContinueOnError)
	flags.Func("f", "YAML or JSON `file`, or folder of them, with a VirtualService, a Gateway API route, an Ingress or an IngressRoute; - is standard input; may be repeated", func(file string) error {
		if file != "" { // An empty one stands for the demo.
			o.files = append(o.files, file)
		}
		return nil
	})
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "run on the real cluster of this `file`, and not in memory")
	flags.BoolVar(&o.dryRun, "dry-run", false, "print the plan for 5%, and write nothing")
	flags.StringVar(&o.service, "service", "", "the stable Service, as `name` or namespace/name (default: where the last route leads)")
	flags.StringVar(&o.stable, "stable", "", "pod `labels` of the stable revision (default: its subset's, or version=v1)")
	flags.StringVar(&o.canary, "canary", "", "pod `labels` of the new revision (default: the route's other backend, or made up from stable's)")
	flags.DurationVar(&o.settle, "settle", 2*time.Second, "how long proxies are given to learn of a change")
	flags.DurationVar(&o.timeout, "timeout", 2*time.Minute, "how long a step may take")
	if err := flags.Parse(args); err != nil {
		return err
	}
	for _, arg := range flags.Args() {
		if len(o.files) == 0 || strings.HasPrefix(arg, "-") {
			return fmt.Errorf("unexpected argument %q; name files with -f, after the other flags", arg)
		}
		o.files = append(o.files, arg) // A shell has expanded -f *.yaml.
	}
	objects, err := load(o.files)
	if err != nil {
		return err
	}
	s, err := newStage(ctx, o, objects, out)
	if s != nil {
		defer func() { err = errors.Join(err, s.clear(context.WithoutCancel(ctx))) }()
	}
	if err != nil {
		return err
	}
	r, err := newRollout(ctx, o, s, objects, out)
	if err != nil {
		return err
	}
	if o.dryRun {
		return r.plan(ctx)
	}
	return r.walk(ctx)
}
