package pool

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
)

// Whole is 100%, in the hundredths of a percent that shares are counted in.
const Whole = 10000

// Points returns a percentage as a share.
func Points(percent float64) int64 { return int64(math.Round(percent * 100)) }

// Sum adds numbers up.
func Sum(numbers []int64) (total int64) {
	for _, n := range numbers {
		total += n
	}
	return total
}

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// Apportion divides total in the ratio of weights. What rounding leaves over goes to the largest
// remainders, so the parts always add up.
func Apportion(total int64, weights []int64) []int64 {
	parts, all := make([]int64, len(weights)), Sum(weights)
	if all <= 0 || total <= 0 {
		return parts
	}
	var remainders []uint64
	for i, weight := range weights {
		high, low := bits.Mul64(uint64(total), uint64(weight))
		part, remainder := bits.Div64(high, low, uint64(all))
		parts[i] = int64(part)
		if remainder > 0 {
			if remainders == nil {
				remainders = make([]uint64, len(weights))
			}
			remainders[i] = remainder
		}
	}
	for range total - Sum(parts) {
		i := slices.Index(remainders, slices.Max(remainders))
		parts[i], remainders[i] = parts[i]+1, 0
	}
	return parts
}

// fitPool returns the total to write for a pool whose weights are to be in the given ratios, and
// what the weights outside it must then be multiplied by. It prefers the user's own total, then
// round numbers. If no total gives the ratios exactly, exact is false.
func (l Limits) fitPool(ratios []int64, userTotal int64, outside []int64) (total, scale int64, exact bool) {
	var divisor int64
	for _, ratio := range ratios {
		divisor = gcd(divisor, ratio)
	}
	// Every total that gives the ratios exactly is a multiple of leastTotal.
	leastTotal, heaviest := Sum(ratios)/divisor, slices.Max(ratios)/divisor
	outsideTotal, heaviestOutside := Sum(outside), slices.Max(append(outside, 0))
	if l.MaxTotal > 0 && outsideTotal > 0 {
		l.MaxTotal = max(l.MaxTotal, userTotal+outsideTotal) // What the API has stored for the user, it stores for us.
	}
	allowed := func(total, scale int64) bool {
		weightsFit := l.MaxWeight == 0 || max(total/leastTotal*heaviest, heaviestOutside*scale) <= l.MaxWeight
		totalFits := l.MaxTotal == 0 || total+outsideTotal*scale <= l.MaxTotal
		return total%leastTotal == 0 && weightsFit && totalFits
	}
	if outsideTotal == 0 {
		// The pool has the route to itself, so its total is free.
		for _, total := range [...]int64{cmp.Or(l.Total, max(userTotal, 100)), 100, 1000, Whole, leastTotal} {
			if allowed(total, 1) {
				return total, 1, true
			}
		}
		return 100, 1, false
	}
	upToMaxTotal := max(l.MaxTotal/(userTotal+outsideTotal), 1)
	leastScale, first := leastTotal/gcd(leastTotal, userTotal), int64(1)
	if l.Total != l.MaxTotal && l.Total > 0 {
		first = max(l.Total/(userTotal+outsideTotal)/leastScale, 1) * leastScale // The proxy would round small weights.
	}
	for _, scale := range [...]int64{first, 1, upToMaxTotal, 10, 100, 1000, Whole, leastScale} {
		if allowed(userTotal*scale, scale) {
			return userTotal * scale, scale, true
		}
	}
	return userTotal, 1, false
}
