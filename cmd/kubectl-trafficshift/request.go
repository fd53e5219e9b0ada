package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/routing"
)

// request is what plan and apply are given, and the format of their file.
type request struct {
	// Name is that of the owner, by which status and finalize know it. It defaults to the first route's.
	Name      string `json:"name,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	routing.Spec
	Traffic router.Traffic `json:"traffic"`
}

// requestFlags spell a request that has at most one canary.
type requestFlags struct {
	file, name                     string
	routes, headers                []string
	stable, canary, percent        string
	stableRevision, canaryRevision string
}

func (f *requestFlags) bind(flags *pflag.FlagSet) {
	flags.StringVarP(&f.file, "filename", "f", "", "The YAML or JSON `file` with the routes and the traffic, or - for standard input")
	flags.StringVar(&f.name, "name", "", "The name under which status and finalize know this work (default: the first route's)")
	flags.StringSliceVar(&f.routes, "route", nil, "A route to shift, as `KIND/NAME`; may be repeated")
	flags.StringVar(&f.stable, "stable", "", "The `Service` that takes what the canary leaves")
	flags.StringVar(&f.stableRevision, "stable-revision", "", "The pod `labels` of stable, such as version=v1")
	flags.StringVar(&f.canary, "canary", "", "The canary's `Service` (default, with --canary-revision: stable's)")
	flags.StringVar(&f.canaryRevision, "canary-revision", "", "The pod `labels` of the canary")
	flags.StringVar(&f.percent, "percent", "", "The canary's `share`, from 0 to 100")
	flags.StringArrayVar(&f.headers, "header", nil, "Send the canary the requests that have this header, as `NAME=VALUE`; if repeated, they must have all")
}

func (f *requestFlags) read(args []string, in io.Reader) (r request, err error) {
	spelledOut := len(f.routes)+len(f.headers) > 0 || f.stable+f.stableRevision+f.canary+f.canaryRevision+f.percent != ""
	switch {
	case len(args) > 0:
		return r, fmt.Errorf("unexpected argument %q; name a file with -f, or a route with --route", args[0])
	case f.file != "" && spelledOut:
		return r, errors.New("give the routes and the traffic either in a file or as flags, and not both")
	case f.file != "":
		r, err = readRequest(f.file, in)
	case len(f.routes) == 0 || f.stable == "":
		return r, errors.New("give a file with -f, or else --route and --stable")
	default:
		r, err = f.request()
	}
	if err == nil {
		r.Name = cmp.Or(f.name, r.Name, r.Routes[0].Name)
	}
	return r, err
}

func (f *requestFlags) request() (r request, err error) {
	for _, text := range f.routes {
		kind, name, hasKind := strings.Cut(text, "/")
		if !hasKind {
			return r, fmt.Errorf("--route is %q; write it as KIND/NAME, such as httproute/%s", text, text)
		}
		r.Routes = append(r.Routes, routing.Route{Kind: kindNamed(kind), Name: name})
	}
	if err := r.Validate(); err != nil {
		return r, fmt.Errorf("--route: %w", err)
	}
	r.Traffic.Stable.Service = f.stable
	if r.Traffic.Stable.Revision, err = labels.ConvertSelectorToLabelsMap(f.stableRevision); err != nil {
		return r, fmt.Errorf("--stable-revision: %w", err)
	}
	hasCanary, hasShare := f.canary+f.canaryRevision != "", f.percent != "" || len(f.headers) > 0
	switch {
	case hasCanary && hasShare:
		r.Traffic.Canaries = make([]router.Canary, 1)
		r.Traffic.Canaries[0], err = f.canaryOf()
	case hasCanary:
		err = errors.New("a canary needs --percent or --header")
	case hasShare:
		err = errors.New("--percent and --header need --canary or --canary-revision")
	}
	return r, err
}

func (f *requestFlags) canaryOf() (c router.Canary, err error) {
	c.Service = cmp.Or(f.canary, f.stable)
	if c.Revision, err = labels.ConvertSelectorToLabelsMap(f.canaryRevision); err != nil {
		return c, fmt.Errorf("--canary-revision: %w", err)
	}
	if c.Percent, err = strconv.ParseFloat(strings.TrimSuffix(cmp.Or(f.percent, "0"), "%"), 64); err != nil {
		return c, fmt.Errorf("--percent is %q; write a number such as 12.5", f.percent)
	}
	headers := map[string]router.StringMatch{}
	for _, header := range f.headers {
		name, value, _ := strings.Cut(header, "=")
		if _, isRepeated := headers[name]; value == "" || isRepeated {
			return c, fmt.Errorf("--header is %q; write each header once, as NAME=VALUE", header)
		}
		headers[name] = router.StringMatch{Exact: value}
	}
	if len(headers) > 0 {
		c.Match = []router.Match{{Headers: headers}}
	}
	return c, nil
}

// kindNamed takes a kind as kubectl does: in any case, in the plural, with its group, or by its short name.
func kindNamed(name string) string {
	lower := strings.ToLower(name)
	lower = cmp.Or(map[string]string{"vs": "virtualservice", "ing": "ingress"}[lower], lower)
	for _, kind := range routing.RouteKinds() {
		if slices.Contains([]string{strings.ToLower(kind.Kind), kind.Resource}, strings.TrimSuffix(lower, "."+kind.Group)) {
			return kind.Kind
		}
	}
	return name
}
