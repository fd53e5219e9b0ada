package driver

import (
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
)

// Companion is an object that says what a route object cannot, such as a canary Ingress. The engine
// creates it, keeps it in step with the routes, and deletes it.
type Companion[B any] struct {
	// Ref must come from View.CompanionRef.
	Ref  diff.Ref
	Body B
}

// A companion's name is its route object's, companionInfix, our claim's ID, a digest of that object, and
// a suffix if it has one. The name alone says whose it is, so that it is known even if every record is lost.
const (
	companionInfix = "-trafficshift-"
	// maxCompanionStem leaves room for the rest within the 253 characters of a Kubernetes name.
	maxCompanionStem = 190
)

func ownerDigest(of diff.Ref) string { return jsontree.Seed.Text(of.String()).Short(5) }

// CompanionRef names a companion of a route object, in that object's namespace. suffix tells several of one
// kind apart. It is empty, or up to 24 lower-case letters, digits and hyphens.
func (v *View[B]) CompanionRef(of diff.Ref, kind, suffix string) diff.Ref {
	stem := strings.TrimRight(of.Name[:min(len(of.Name), maxCompanionStem)], ".-")
	name := stem + companionInfix + v.engine.identity.ID + "-" + ownerDigest(of)
	if suffix != "" {
		name += "-" + suffix
	}
	return diff.Ref{Kind: kind, Namespace: of.Namespace, Name: name}
}

// Companions returns this router's companions of a route object, in order of kind and name. They have all
// been read before Dialect.Routes is given one of our route objects.
func (v *View[B]) Companions(of diff.Ref) (companions []*Object[B]) {
	if v.engine.config.Companions == nil {
		return nil
	}
	for ref, entry := range v.entries {
		if entry.object != nil && v.accompanies(ref, of) {
			companions = append(companions, entry.object)
		}
	}
	slices.SortFunc(companions, func(a, b *Object[B]) int { return compareRefs(a.Ref, b.Ref) })
	return companions
}

// IsCompanion reports whether an object is a companion of this router's, or would be if it were created.
func (v *View[B]) IsCompanion(ref diff.Ref) bool {
	return v.digestInName(ref) != "" || v.Adopted(ref)
}

func (v *View[B]) accompanies(ref, of diff.Ref) bool {
	digest := v.digestInName(ref)
	return digest != "" && digest == ownerDigest(of) || v.Adopted(ref) && v.adoptedFor(ref) == of
}

// Adopted reports whether a companion is one of Config.Predecessors.
func (v *View[B]) Adopted(ref diff.Ref) bool { return v.adoptedFor(ref) != diff.Ref{} }

// adoptedFor returns the route object for which we use a predecessor's companion, or the zero Ref.
func (v *View[B]) adoptedFor(ref diff.Ref) diff.Ref {
	if v.engine.config.Predecessors == nil {
		return diff.Ref{}
	}
	if mine := v.claims(ref).Original(); mine != nil && mine.CompanionOf != nil {
		return *mine.CompanionOf
	}
	return v.adopted[ref]
}

// digestInName returns the digest of the route object in the name of a companion of ours, and "" for any other object.
func (v *View[B]) digestInName(ref diff.Ref) string {
	at := strings.LastIndex(ref.Name, companionInfix)
	if at < 0 || v.engine.config.Companions == nil {
		return ""
	}
	id, rest, _ := strings.Cut(ref.Name[at+len(companionInfix):], "-")
	claims := v.claims(ref)
	if isOurID := id == v.engine.identity.ID || id == claims.ID; !isOurID || claims.Copied {
		return ""
	}
	digest, _, _ := strings.Cut(rest, "-")
	return digest
}

// supposeCompanions shows just these as a route object's companions, until undo is called.
func (v *View[B]) supposeCompanions(of diff.Ref, companions []Companion[B]) (undo func()) {
	var undos []func()
	for _, live := range v.Companions(of) {
		undos = append(undos, v.suppose(live.Ref, nil))
	}
	for _, c := range companions {
		undos = append(undos, v.suppose(c.Ref, &Object[B]{Ref: c.Ref, Body: c.Body}))
	}
	return func() {
		for _, f := range slices.Backward(undos) {
			f()
		}
	}
}
