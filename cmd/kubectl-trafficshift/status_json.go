package main

import (
	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// report is the output of status -o json. Scripts read it, so no field may be renamed or dropped.
type report struct {
	Items []claimReport `json:"items"`
}

type claimReport struct {
	ID         string           `json:"id"`
	Owner      ownership.Owner  `json:"owner,omitzero"`
	Proof      ownership.Proof  `json:"ownerLookup,omitempty"`
	Router     string           `json:"router,omitempty"`
	Provider   string           `json:"provider,omitempty"`
	Namespace  string           `json:"namespace,omitempty"`
	Objects    []diff.Ref       `json:"objects"`
	Asked      *router.Traffic  `json:"asked,omitempty"`
	Finalizing bool             `json:"finalizing,omitempty"`
	Routes     []routeReport    `json:"routes"`
	Draining   []router.Backend `json:"draining,omitempty"`
	Done       bool             `json:"done"`
	Reason     router.Reason    `json:"reason,omitempty"`
	Message    string           `json:"message,omitempty"`
	Due        diff.Plan        `json:"due,omitempty"`
	Error      string           `json:"error,omitempty"`
}

type routeReport struct {
	Object    diff.Ref      `json:"object"`
	Name      string        `json:"name"`
	Managed   bool          `json:"managed"`
	Generated bool          `json:"generated,omitempty"`
	Shares    []shareReport `json:"shares"`
	Mirrors   []shareReport `json:"mirrors,omitempty"`
}

type shareReport struct {
	Backend router.Backend `json:"backend"`
	Percent float64        `json:"percent"`
}

func reportOf(claims []router.Claim) report {
	all := report{Items: []claimReport{}}
	for _, c := range claims {
		item := claimReport{
			ID: c.ID, Owner: c.Owner, Proof: c.Proof, Router: c.Router, Provider: c.Provider, Namespace: c.Namespace, Objects: c.Objects,
			Asked: c.Observation.Asked, Finalizing: c.Finalizing, Routes: []routeReport{}, Draining: c.Observation.Draining,
			Done: c.Result.Done, Reason: c.Result.Reason, Message: inOurWords(c.Result.Message), Due: c.Due,
		}
		if c.Err != nil {
			item.Error = inOurWords(c.Err.Error())
		}
		for _, r := range c.Observation.Routes {
			item.Routes = append(item.Routes, routeReport{r.Object, r.Name, r.Managed, r.Generated, shareReports(r.Shares), shareReports(r.Mirrors)})
		}
		all.Items = append(all.Items, item)
	}
	return all
}

func shareReports(shares []router.Share) []shareReport {
	reports := make([]shareReport, len(shares))
	for i, share := range shares {
		reports[i] = shareReport(share)
	}
	return reports
}
