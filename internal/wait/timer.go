package wait

import "time"

// Timer measures settling periods at one instant, so that all of an evaluation agrees on the time.
type Timer struct {
	// Now is in Unix milliseconds, as the times in a record are.
	Now int64
	// Settle is how long proxies are given to learn of a change. At 0, nothing is waited for.
	Settle time.Duration
	// Landings is optional. Without it, a period begins at the time that its record gives.
	Landings Landings
}

// Landings knows when writes landed. The time in a record is from before its write, which may have been slow.
type Landings interface {
	// LandedBy returns a time by which the write that was built at since had landed.
	LandedBy(since, now int64) int64
}

// Remaining returns what is left of a period that began at since. A since of 0 means that there is none.
func (t Timer) Remaining(since int64) time.Duration {
	if since == 0 {
		return 0
	}
	if t.Landings != nil && since < t.Now && t.Settle > 0 {
		since = t.Landings.LandedBy(since, t.Now)
	}
	elapsed := time.Duration(t.Now-since) * time.Millisecond
	// The cap keeps a clock that ran ahead on another replica from asking for a long sleep.
	return min(max(t.Settle-elapsed, 0), t.Settle)
}

// IsAhead reports whether a period began after now, which means that some clock is wrong. Such a
// time must be replaced in its record, or the period would last until the clock caught up.
func (t Timer) IsAhead(since int64) bool { return since > t.Start() }

// IsStaleAt reports whether a period that begins at Start would have lost more than a tenth of its length by a later time.
func (t Timer) IsStaleAt(later int64) bool {
	return t.Settle > 0 && time.Duration(later-t.Now)*time.Millisecond > t.Settle/10
}

// Start returns the time to record for a period that begins now. It is never 0, which would
// mean no period, even if a test's clock stands at the epoch.
func (t Timer) Start() int64 {
	if t.Now == 0 {
		return 1
	}
	return t.Now
}
