package routertest

import (
	"testing"
	"time"

	"github.com/trafficshift/trafficshift/router"
)

// Harness describes a provider to Run.
type Harness struct {
	// New returns a Mesh that shares no object with any other. Run asks for about forty.
	New func(t testing.TB) Mesh
	// Features is what the provider can do, which must include router.Weights. Run checks that each works, and that
	// each other is refused.
	Features router.Feature
	// Unversioned allows a router to overwrite a concurrent write, if it reports that as Drift.
	Unversioned bool
	// SingleCanary is for a provider whose routes lead to one Service, beside which one canary can get a
	// share and a test of one header. Run then writes no other Route, and checks that more is refused.
	SingleCanary bool
	// Unnamed is for a provider whose routes have no names. Run then skips the checks that select a route by one.
	Unnamed bool
	// Generated, if set, names a Service that a new Mesh lacks, and that its routers create from
	// a template when a Traffic names it. It must select the pods of version v2.
	Generated string
}

// Mesh is a provider's objects, and the user and the proxies around them. A field is
// required unless it says otherwise. Run calls them on one goroutine, some from within Config.BeforeWrite.
//
// A new Mesh has no routes. It has ready pods of three versions, labelled version=v1, version=v2
// and version=v3; Services v1, v2 and v3, which select one version each; and Service web, which
// selects them all. The owners that Run uses exist nowhere, so no object may refer to them.
type Mesh struct {
	// Router returns a router that shares no memory with any other, as in a new process.
	Router func(config Config) (router.Router, error)

	// AddRoute adds a route as the user would, ahead of all others. The more of the provider's
	// other fields, labels and annotations it sets, the more Run sees survive.
	AddRoute func(route Route) error
	// SetTimeout changes the timeout of one of the user's routes, and nothing else.
	SetTimeout func(route string, timeout time.Duration) error
	// SetReady removes the pods of a version or brings them back. Routers see that once it returns.
	SetReady func(version string, ready bool) error
	// EditRecords replaces every ownership.Mark's Record with what edit returns for it.
	EditRecords func(edit func(record string) string) error
	// AttachPolicy attaches something to one of the user's routes by that route's name, as with a login
	// policy. It is nil for a provider that has no such thing. The name is used in no other Mesh.
	AttachPolicy func(route string) error

	// AddElsewhere is needed for router.OtherKinds and router.OtherNamespaces. It makes a ready backend
	// that needs the one feature given, lets routes lead to it, and returns it.
	AddElsewhere func(feature router.Feature) (router.Backend, error)
	// Annotate and Annotations set and read those of a Service. They are nil if a Service has none.
	Annotate    func(service string, annotations map[string]string) error
	Annotations func(service string) (map[string]string, error)
	// Sweep calls the provider's. It is nil for a provider that has none.
	Sweep func(sweep router.Sweep) ([]router.Swept, error)

	// Send says where a proxy would send a request. It must share no code with the provider.
	Send func(request Request) (Reply, error)
	// Destinations returns all that a route could lead to now, keyed as in Share.Destination.
	// The value is the version that it selects, or "" if it selects several.
	Destinations func() (map[string]string, error)
	// Objects returns the content and the marks of every object that a router could write, keyed
	// by kind and name. It leaves out whatever would differ between two meshes that had the same
	// edits: versions, UIDs, times, addresses and status.
	Objects func() (map[string]string, error)
}

// Run checks that a provider keeps the promises of package router. Each is a subtest:
//
//	WholeStateFirst          all is built before anything is written, and a second Apply writes nothing
//	OnlyOurEdits             what the user wrote survives Apply and Finalize
//	DeleteOnlyWhatWeCreated  and never what another still uses
//	EveryStateServes         a destination settles before it is used, and before it is removed
//	NoShareOnAnEmptyBackend  traffic does not move to one, and is diverted from one
//	DoneIsTrue               nothing is skipped or rounded in silence
//	NothingInMemoryAlone     a process that is killed between two writes is continued by the next
//	OthersWriteToo           no concurrent write is lost, and a route has one holder
//	AMatchNarrows            a generated route takes no request that its source would not have had
//	TextStaysText            no value is read as a regex, a variable or a pointer
//	GuardsStay               a request that a policy applied to still has it, or the step is refused
//	TheWayOutIsOpen          no wait, clock or error keeps an abort or a diversion from being made
//
// The routers get a Clock, so Run never sleeps.
func Run(t *testing.T, harness Harness) {
	t.Helper()
	if harness.New == nil || harness.Features&router.Weights == 0 {
		t.Fatal("a Harness needs New, and router.Weights among its Features")
	}
	for _, p := range promises() {
		t.Run(p.name, func(t *testing.T) {
			for _, s := range p.scenarios {
				t.Run(s.name, func(t *testing.T) { s.run(&trial{TB: t, harness: harness}) })
			}
		})
	}
}

type promise struct {
	name      string
	scenarios []scenario
}

type scenario struct {
	name string
	run  func(*trial)
}

func promises() []promise {
	return []promise{
		{"WholeStateFirst", []scenario{{"SecondApply", secondApply}, {"LateError", lateError}, {"Plan", planAgrees}, {"PlanFinalize", finalizePlanAgrees}}},
		{"OnlyOurEdits", []scenario{{"UserEdits", userEditsSurvive}}},
		{"DeleteOnlyWhatWeCreated", []scenario{
			{"Alone", deletesItsOwn}, {"Shared", lastOneOutDeletes}, {"UserRoute", keepsWhatTheUserRoutesTo}, {"KeepingSweep", sweepKeeps},
		}},
		{"EveryStateServes", []scenario{{"Rollout", rolloutServes}, {"Subsets", subsetsServe}, {"Pin", pinServes}}},
		{"NoShareOnAnEmptyBackend", []scenario{
			{"Gain", emptyGainsNothing}, {"Divert", emptiedIsDiverted}, {"NeverSeen", unseenIsReported}, {"Outage", outageHoldsNothingUp},
			{"StableOnly", divertsOnlyToStable}, {"Idle", idleMayGo},
		}},
		{"DoneIsTrue", []scenario{
			{"NoRoute", noRoute}, {"Features", featuresWork}, {"Precision", noRounding}, {"Drain", doneMeansDrained},
			{"OtherKinds", elsewhere(router.OtherKinds)}, {"OtherNamespaces", elsewhere(router.OtherNamespaces)},
			{"Host", canaryHasItsHost}, {"CookieAttributes", cookieHasItsAttributes},
		}},
		{"NothingInMemoryAlone", []scenario{{"Kill", survivesKills}, {"NewerRecord", refusesNewerRecord}}},
		{"OthersWriteToo", []scenario{{"Conflict", losesNoWrite}, {"Owners", ownersShare}}},
		{"AMatchNarrows", []scenario{{"Header", headerNarrows}, {"Path", pathNarrows}}},
		{"TextStaysText", []scenario{{"Matches", matchesAreText}, {"Edits", editsAreText}}},
		{"GuardsStay", []scenario{{"Policy", policyStays}, {"CloneAnnotations", cloneKeepsAnnotations}}},
		{"TheWayOutIsOpen", []scenario{{"Wait", noWaitHoldsTheWayOut}, {"Clock", noClockHoldsTheWayOut}, {"Error", noErrorHoldsTheWayOut}}},
	}
}
