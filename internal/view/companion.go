package view

import (
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router/driver"
)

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
	name := stem + companionInfix + v.Config.Identity.ID + "-" + ownerDigest(of)
	if suffix != "" {
		name += "-" + suffix
	}
	return diff.Ref{Kind: kind, Namespace: of.Namespace, Name: name}
}

// Companions returns this router's companions of a route object, in order of kind and name. They have all
// been read before Dialect.Routes is given one of our route objects.
func (v *View[B]) Companions(of diff.Ref) (companions []*driver.Object[B]) {
	if v.Config.Accompanier == nil {
		return nil
	}
	for ref, entry := range v.entries {
		if entry.object != nil && v.Accompanies(ref, of) {
			companions = append(companions, entry.object)
		}
	}
	slices.SortFunc(companions, func(a, b *driver.Object[B]) int { return binding.CompareRefs(a.Ref, b.Ref) })
	return companions
}

// IsCompanion reports whether an object is a companion of this router's, or would be if it were created.
func (v *View[B]) IsCompanion(ref diff.Ref) bool {
	return v.digestInName(ref) != "" || v.Adopted(ref)
}

// IsBridge reports whether a companion is one: see driver.BridgeSuffix.
func (v *View[B]) IsBridge(ref diff.Ref) bool {
	digest := v.digestInName(ref)
	return digest != "" && strings.Contains(ref.Name, digest+"-"+driver.BridgeSuffix)
}

// Accompanies reports whether an object is our companion of a route object.
func (v *View[B]) Accompanies(ref, of diff.Ref) bool {
	digest := v.digestInName(ref)
	return digest != "" && digest == ownerDigest(of) || v.Adopted(ref) && v.adoptedFor(ref) == of
}

// Adopted reports whether a companion is one of a predecessor's.
func (v *View[B]) Adopted(ref diff.Ref) bool { return v.adoptedFor(ref) != diff.Ref{} }

// adoptedFor returns the route object for which we use a predecessor's companion, or the zero Ref.
func (v *View[B]) adoptedFor(ref diff.Ref) diff.Ref {
	if v.Config.Predecessors == nil {
		return diff.Ref{}
	}
	if mine := v.ClaimsOn(ref).Original(); mine != nil && mine.CompanionOf != nil {
		return *mine.CompanionOf
	}
	return v.adopted[ref]
}

// digestInName returns the digest of the route object in the name of a companion of ours, and "" for any other object.
func (v *View[B]) digestInName(ref diff.Ref) string {
	at := strings.LastIndex(ref.Name, companionInfix)
	if at < 0 || v.Config.Accompanier == nil {
		return ""
	}
	id, rest, _ := strings.Cut(ref.Name[at+len(companionInfix):], "-")
	claims := v.ClaimsOn(ref)
	if isOurID := id == v.Config.Identity.ID || id == claims.ID; !isOurID || claims.Copied {
		return ""
	}
	digest, _, _ := strings.Cut(rest, "-")
	return digest
}

// SupposeCompanions shows just these as a route object's companions, until undo is called.
func (v *View[B]) SupposeCompanions(of diff.Ref, companions []driver.Companion[B]) (undo func()) {
	var undos []func()
	for _, live := range v.Companions(of) {
		undos = append(undos, v.Suppose(live.Ref, nil))
	}
	for _, c := range companions {
		undos = append(undos, v.Suppose(c.Ref, &driver.Object[B]{Ref: c.Ref, Body: c.Body}))
	}
	return func() {
		for _, f := range slices.Backward(undos) {
			f()
		}
	}
}

// Adopt makes a predecessor's object a companion of a route object, until a record says so.
func (v *View[B]) Adopt(companion, of diff.Ref) { v.adopted = record.With(v.adopted, companion, of) }
