package ownership

// ReleaseFacts is all that DecideRelease rests on.
type ReleaseFacts struct {
	// Strategy and Created are what the owner's claim records. Both are zero if it has no record.
	Strategy Strategy
	Created  bool
	// OtherOwners is set when another owner or router has a claim on the object.
	OtherOwners bool
	// InUse is set when something that is not the owner's to change still refers to the object.
	InUse bool
}

// ReleaseDecision is what becomes of an object that its owner no longer needs, and why.
type ReleaseDecision struct {
	// Delete is false if the object stays. The owner's edits and claim are then taken off it.
	Delete bool
	Reason string
}

// DecideRelease is the only rule by which a router or a set deletes an object.
func DecideRelease(facts ReleaseFacts) ReleaseDecision {
	switch {
	case !facts.Created:
		return ReleaseDecision{false, "no record says that we created the object"}
	case facts.Strategy == Shared:
		return ReleaseDecision{false, "the object is shared"}
	case facts.OtherOwners:
		return ReleaseDecision{false, "the object has other owners"}
	case facts.InUse:
		return ReleaseDecision{false, "the object is still in use"}
	}
	return ReleaseDecision{true, "we created the object, and nobody else needs it"}
}
