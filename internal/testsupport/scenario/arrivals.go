package scenario

import (
	"net/http"
	"time"

	"github.com/trafficshift/trafficshift/router"
)

// In these scenarios a policy is attached while a rollout is under way.

func arrivalScenarios() []func(*World) {
	return []func(*World){
		aMirrorStaysUnderALatePolicy, aLatePolicyIsNoticedAtTheNextStep, aLatePolicyIsNoticedAfterAMinute, aCloneGivesItsShareBackToALatePolicy,
		aCloneKeepsItsShareWhileStableIsEmpty, aFailedLookWithdrawsNothing,
	}
}

func aMirrorStaysUnderALatePolicy(w *World) {
	forMembers(w)
	want := mirrored()
	want.Canaries[0].Percent = 5
	w.Shift(w.Gateway(), want)
	w.Create(policy(securityPolicy, membersRule))
	want.Canaries[0].Percent = 20
	w.Shift(w.Gateway(), want)
	w.Expect("v1=80 v2=20")
	w.Check(w.Route("web", Get("/")).Name == "members", "got\n%s", w.Snapshot())
}

func aLatePolicyIsNoticedAtTheNextStep(w *World) {
	forMembers(w)
	w.Shift(w.Gateway(), Hosts(5, toCanary()))
	w.Create(policy(securityPolicy, membersRule))
	w.fails(w.Gateway(), Hosts(20, toCanary()), router.ErrUnsupported)
	w.Expect("v1=95 v2=5", Get("/"), marked("/"))
	w.Refuses(w.Gateway(), Hosts(20, toCanary()), router.ErrUnsupported, "SecurityPolicy/login")
}

func aLatePolicyIsNoticedAfterAMinute(w *World) {
	forMembers(w)
	want := Hosts(5, toCanary())
	w.Shift(w.Gateway(), want)
	w.Create(policy(securityPolicy, membersRule))
	w.Advance(time.Minute)
	w.fails(w.Gateway(), want, router.ErrUnsupported)
	w.Expect("v1=95 v2=5", marked("/"))

	w.Create(policy(securityPolicy, wholeRoute))
	w.Advance(time.Minute)
	result, err := w.Gateway().Apply(w.Context(), want)
	w.Check(err == nil && result.Reason == router.ReasonSettling, "got %+v, %v", result, err)
	w.Expect("v1=95 v2=5", marked("/"))
	w.Shift(w.Gateway(), want)
	w.Expect("v2=100", marked("/"))
}

// cloneMeetsAPolicy takes a clone to 30%, and a minute later has a policy attached to its source alone.
func cloneMeetsAPolicy(w *World) router.Traffic {
	plain(w, Meshes()[1], "shared")
	want := Clones("v1", "v2", 30)
	w.Shift(w.Gateway(), want)
	w.Create(tlsPolicy(serviceTarget("shared")))
	w.Advance(time.Minute)
	return want
}

func aCloneGivesItsShareBackToALatePolicy(w *World) {
	want := cloneMeetsAPolicy(w)
	w.fails(w.Gateway(), want, router.ErrUnsupported)
	w.Expect("v1=100")
	w.Refuses(w.Gateway(), want, router.ErrUnsupported, "BackendTLSPolicy/login")
	w.Create(tlsPolicy(serviceTarget("shared"), serviceTarget("shared-canary")))
	w.Shift(w.Gateway(), want)
	w.Expect("v1=70 v2=30")
}

func aCloneKeepsItsShareWhileStableIsEmpty(w *World) {
	want := cloneMeetsAPolicy(w)
	w.Scale("v1", 0)
	w.fails(w.Gateway(), want, router.ErrUnsupported)
	w.Check(w.Where(Get("/")) != Nobody+"=100", "the only pods have lost their requests")
}

func aFailedLookWithdrawsNothing(w *World) {
	cloneMeetsAPolicy(w)
	w.answerListsOf("backendtlspolicies", func() (*http.Response, error) { return nil, http.ErrHandlerTimeout })
	result := w.Shift(w.Gateway(), Clones("v1", "v2", 30))
	w.Check(hasWarning(result, router.WarningCannotRead, "unnoticed"), "got %+v", result)
	w.Refuses(w.Gateway(), Clones("v1", "v2", 50), router.ErrRetry)
	w.Shift(w.Gateway(), Clones("v1", "v2", 10))
	w.Expect("v1=90 v2=10")
}

// FilterOnShared is an EnvoyFilter that patches the clusters of the Service shared, and so not those of a clone.
const FilterOnShared = `{apiVersion: networking.istio.io/v1alpha3, kind: EnvoyFilter, metadata: {name: limits, namespace: $NS}, spec: {configPatches: [
  {applyTo: CLUSTER, match: {cluster: {service: shared.$NS.svc.cluster.local}}, patch: {operation: MERGE, value: {connect_timeout: 1s}}}]}}`
