package record

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// Identity is what tells one router's claims from all others.
type Identity struct {
	Owner            ownership.Owner
	Router, Provider string
	// ID is the key under which the router stores its marks.
	ID string
	// ExactUID leaves out the claims of an owner of the same name and another UID. A sweep sets
	// it, so that it does not finalize the owner that has replaced the deleted one.
	ExactUID bool
	// Inherits is set once the owner has been found in the cluster. It then counts as the author of
	// its predecessors' records.
	Inherits bool
}

// isNamesake reports whether a record is from a router of our name, of an owner of our kind and name.
func (i Identity) isNamesake(r *Record) bool {
	group := func(o ownership.Owner) string { return o.APIVersion[:max(strings.IndexByte(o.APIVersion, '/'), 0)] }
	sameInstallation := r.Owner.Installation == "" || r.Owner.Installation == i.Owner.Installation
	return !i.ExactUID && sameInstallation && r.Router == i.Router && r.Provider == i.Provider &&
		group(r.Owner) == group(i.Owner) && r.Owner.Kind == i.Owner.Kind && r.Owner.Name == i.Owner.Name
}

// MaySucceed reports whether a record's owner lived in this cluster under our owner's name. If the object
// of that name here is now our owner, it has been made again, as by a restore from a backup.
func (i Identity) MaySucceed(r *Record) bool {
	return r.Home == ownership.Present && r.Owner.Namespace == i.Owner.Namespace && i.isNamesake(r)
}

// followMove points a record at the namespace into which its object and its owner have been restored together.
func (i Identity) followMove(r *Record, ref diff.Ref) {
	from, to := r.Object.Namespace, ref.Namespace
	movedTogether := from != to && r.Owner.Namespace == from && i.Owner.Namespace == to
	if !movedTogether || r.Object.Kind != ref.Kind || r.Object.Name != ref.Name || !i.isNamesake(r) {
		return
	}
	move := func(namespace *string) {
		if *namespace == from {
			*namespace = to
		}
	}
	r.Owner, r.Object = i.Owner, ref
	move(&r.Namespace)
	for at := range r.Related {
		move(&r.Related[at].Namespace)
	}
	if r.CompanionOf != nil {
		move(&r.CompanionOf.Namespace)
	}
}

func (i Identity) wrote(r *Record) bool {
	sameRouter := r.Router == i.Router && r.Provider == i.Provider
	sameOwner := i.Owner.Is(r.Owner) && (!i.ExactUID || r.Owner.UID == i.Owner.UID)
	return sameRouter && sameOwner || i.Inherits && i.MaySucceed(r)
}

// Claims is what an object's marks say, as one router sees them.
type Claims struct {
	// ID is the key of our mark, or "" if there is none. It differs from Identity.ID if the mark
	// was written by a predecessor, or before the owner was given an Installation.
	ID string
	// Mine is nil if we have no mark, or if only its label is left.
	Mine *Record
	// Copied is set when our mark came with a manifest that was copied from another object.
	Copied bool
	Others []*Record
	// HasOthers is set when anyone else has a mark, with or without a record.
	HasOthers bool
}

// ReadClaims decodes all the routers' records on an object. One that cannot be read is an error, whichever
// wrote it, since it may hold a route or forbid a deletion.
func ReadClaims(ref diff.Ref, marks ownership.Marks, us Identity) (Claims, error) {
	var c Claims
	ids := make([]string, 0, 4)
	for id := range marks.Claims {
		ids = append(ids, id)
	}
	slices.Sort(ids)
	for _, id := range ids {
		text := marks.Claims[id].Record
		if text == "" || id != us.ID && !IsARouters(marks.Claims[id]) {
			if id != us.ID {
				c.HasOthers = true
			} else if c.ID == "" {
				c.ID = id
			}
			continue
		}
		r, err := Decode(ref, id, text)
		if err != nil {
			return Claims{}, err
		}
		us.followMove(r, ref)
		copied := r.Object != ref
		if copied {
			// Whoever copied the manifest created this object, so it is theirs.
			decision, _ := ownership.Decide(ownership.Facts{Owner: r.Owner, Created: false}, nil) // only a policy can fail
			r.Created, r.Generates, r.Strategy = false, false, decision.Strategy
		}
		switch {
		case c.Mine == nil && us.wrote(r):
			c.ID, c.Mine, c.Copied = id, r, copied
		case !copied:
			c.Others, c.HasOthers = append(c.Others, r), true
		}
	}
	return c, nil
}

// Original returns our record if it was written on this very object, and otherwise nil.
func (c Claims) Original() *Record {
	if c.Copied {
		return nil
	}
	return c.Mine
}

// Release says what becomes of the object once we no longer need it.
func (c Claims) Release(inUse bool) ownership.ReleaseDecision {
	facts := ownership.ReleaseFacts{OtherOwners: c.HasOthers, InUse: inUse}
	if c.Mine != nil {
		facts.Strategy, facts.Created = c.Mine.Strategy, c.Mine.Created
	}
	return ownership.DecideRelease(facts)
}

// Deletable reports whether releasing the object deletes it, provided that nothing uses it.
func (c Claims) Deletable() bool { return c.Release(false).Delete }

// ServiceName is a Service, with its namespace.
type ServiceName struct{ Namespace, Name string }

// AnyPool is the name that stands for every InferencePool of a namespace.
const AnyPool = "InferencePool/*"

// AnyGuard is the name, in no namespace, under which OwnersByService lists those who have a copy or a clone. A
// policy or a neighbour may make that unsafe.
const AnyGuard = "guards/*"

// OwnersByService returns the owners whose records name each Service, as a backend or as a clone's source.
func OwnersByService(marks ownership.Marks) map[ServiceName][]ownership.Owner {
	owners := map[ServiceName][]ownership.Owner{}
	for _, r := range readable(marks, "") {
		for _, service := range r.services() {
			if !slices.Contains(owners[service], r.Owner) {
				owners[service] = append(owners[service], r.Owner)
			}
		}
	}
	return owners
}

// services lists the Services whose readiness matters to the record's router. Names may repeat.
func (r *Record) services() (services []ServiceName) {
	add := func(b router.Backend) {
		if b.Kind == "InferencePool" {
			b.Service = AnyPool
		}
		services = append(services, ServiceName{cmp.Or(b.Namespace, r.Namespace), b.Service})
		if b.CloneOf != "" {
			services = append(services, ServiceName{r.Namespace, b.CloneOf}, ServiceName{Name: AnyGuard})
		}
	}
	if r.Copies != 0 || r.Withdrawn {
		services = append(services, ServiceName{Name: AnyGuard})
	}
	for _, b := range QualifiedBackends(r.Asked) {
		add(b)
	}
	for _, seen := range r.Serving {
		add(seen.Backend)
	}
	for _, part := range r.Parts {
		add(part.Backend)
	}
	return services
}

// Parts returns the parts of all the readable records among marks.
func Parts(marks ownership.Marks) (parts []Part) {
	for _, r := range readable(marks, `"parts"`) {
		parts = append(parts, r.Parts...)
	}
	return parts
}

// readable decodes the records whose text contains a string. Decoding costs more than that test.
func readable(marks ownership.Marks, containing string) (records []*Record) {
	for _, id := range slices.Sorted(maps.Keys(marks.Claims)) {
		text := marks.Claims[id].Record
		if text == "" || !strings.Contains(text, containing) {
			continue
		}
		if r, err := Decode(diff.Ref{}, id, text); err == nil {
			records = append(records, r)
		}
	}
	return records
}
