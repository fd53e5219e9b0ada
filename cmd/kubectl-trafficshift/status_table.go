package main

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

func printClaim(out terminal, claim router.Claim) {
	field := func(name, value string) { out.printf("  %-8s%s\n", name+":", value) }
	out.printf("%s (%s)\n", describeOwner(claim.Owner), strings.TrimPrefix(claim.Router+", claim "+claim.ID, ", "))
	if claim.Owner.APIVersion != "" && claim.Proof == ownership.Absent {
		field("Owner", "It is gone, being deleted, or in another cluster.")
	}
	if claim.Finalizing {
		field("Asked", "to hand everything back")
	} else if asked := claim.Observation.Asked; asked != nil {
		field("Asked", describeTraffic(*asked))
	}
	for _, err := range split(claim.Err) {
		field("Error", inOurWords(err.Error()))
	}
	if claim.Err == nil {
		field("State", string(claim.Result.Reason)+". "+inOurWords(claim.Result.Message))
	}
	if len(claim.Observation.Routes) > 0 {
		printRoutes(out, claim.Observation.Routes)
		return
	}
	for _, object := range claim.Objects {
		field("Holds", object.String())
	}
}

func describeTraffic(traffic router.Traffic) string {
	rest := 100.0
	var canaries []string
	for _, c := range traffic.Canaries {
		rest -= c.Percent
		text := percent(c.Percent) + " " + c.Backend().String()
		if len(c.Match) > 0 {
			text += " plus the requests that match"
		}
		if c.Mirror != nil && c.Mirror.Percent > 0 {
			text += " plus copies of " + percent(c.Mirror.Percent)
		}
		canaries = append(canaries, ", "+text)
	}
	text := percent(rest) + " " + traffic.Stable.String() + strings.Join(canaries, "")
	if traffic.Sticky != nil {
		text += ", sticky"
	}
	return text
}

func printRoutes(out terminal, routes []router.Route) {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintln(table, "  OBJECT\tROUTE\tSHARE\tBACKEND") // A strings.Builder takes every write.
	for i, route := range routes {
		object, name := route.Object.String(), route.Name
		if i > 0 && routes[i-1].Object == route.Object {
			object = ""
		}
		switch {
		case route.Generated:
			name = "(generated, for some requests)"
		case !route.Managed:
			name += " (not shifted)"
		}
		row := func(share, backend string) {
			_, _ = fmt.Fprintf(table, "  %s\t%s\t%s\t%s\n", escape(object), escape(name), share, escape(backend))
			object, name = "", ""
		}
		for _, share := range route.Shares {
			row(bar(share.Percent), share.Backend.String())
		}
		for _, mirror := range route.Mirrors {
			row(bar(mirror.Percent), mirror.Backend.String()+" (copies)")
		}
		if len(route.Shares)+len(route.Mirrors) == 0 {
			row("", "<none>")
		}
	}
	_ = table.Flush()
	out.print(text.String())
}

// bar is never empty for a backend that gets requests, and full only for one that gets all.
func bar(share float64) string {
	const width = 20
	filled := min(max(int(math.Round(share*width/100)), 1), width-1)
	if share >= 100 {
		filled = width
	}
	return fmt.Sprintf("%s%s %6s", strings.Repeat("█", filled), strings.Repeat("░", width-filled), percent(share))
}

func percent(share float64) string {
	rounded := cmp.Or(math.Round(share*100)/100, 0) // never -0
	return strconv.FormatFloat(rounded, 'f', -1, 64) + "%"
}
