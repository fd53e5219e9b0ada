package delta

import "github.com/trafficshift/trafficshift/jsontree"

// pair joins an index of the old list to one of the new. Either is -1 for none.
type pair struct{ from, to int }

// maxCells bounds the alignment's table. Longer lists are paired by name as they come.
const maxCells = 1 << 16

// align pairs up the items of two lists, so that an insertion shows as one change and not
// as a change to everything after it. Equal items at either end are left out.
func (c Comparer) align(a, b []any) []pair {
	start := 0
	for start < len(a) && start < len(b) && c.equal(a[start], b[start], "") {
		start++
	}
	n, m := len(a)-start, len(b)-start
	for n > 0 && m > 0 && c.equal(a[start+n-1], b[start+m-1], "") {
		n, m = n-1, m-1
	}
	a, b = a[start:start+n], b[start:start+m]

	choose := c.byLikeness
	if n*m > maxCells {
		choose = byName
	}
	next := choose(a, b)
	pairs := make([]pair, 0, max(n, m))
	for i, j := 0, 0; i < n || j < m; {
		switch {
		case j == m || i < n && next(i, j) == removed:
			pairs = append(pairs, pair{start + i, -1})
			i++
		case i == n || next(i, j) == inserted:
			pairs = append(pairs, pair{-1, start + j})
			j++
		default:
			pairs = append(pairs, pair{start + i, start + j})
			i, j = i+1, j+1
		}
	}
	return pairs
}

type move int

const (
	paired move = iota
	removed
	inserted
)

// byLikeness finds the order-keeping pairing in which the most is alike.
func (c Comparer) byLikeness(a, b []any) func(i, j int) move {
	width := len(b) + 1
	best := make([]int, (len(a)+1)*width)
	moves := make([]move, len(best))
	for i := len(a) - 1; i >= 0; i-- {
		for j := len(b) - 1; j >= 0; j-- {
			at := i*width + j
			best[at], moves[at] = best[at+width], removed
			if best[at+1] > best[at] {
				best[at], moves[at] = best[at+1], inserted
			}
			if score := c.likeness(a[i], b[j]); score > 0 && score+best[at+width+1] >= best[at] {
				best[at], moves[at] = score+best[at+width+1], paired
			}
		}
	}
	return func(i, j int) move { return moves[i*width+j] }
}

// likeness is 0 for items that are not two versions of one thing.
func (c Comparer) likeness(a, b any) int {
	if nameOf(a) != nameOf(b) {
		return 0
	}
	if c.equal(a, b, "") {
		return 1000
	}
	score := 1
	other := jsontree.Map(plain(b))
	for key, item := range jsontree.Map(plain(a)) {
		if c.equal(item, other[key], key) {
			score += 10
		}
	}
	return score
}

func byName(a, b []any) func(i, j int) move {
	last := func(list []any) map[string]int {
		index := make(map[string]int, len(list))
		for i, item := range list {
			index[nameOf(item)] = i + 1
		}
		return index
	}
	inA, inB := last(a), last(b)
	return func(i, j int) move {
		switch x, y := nameOf(a[i]), nameOf(b[j]); {
		case x == y:
			return paired
		case inB[x] > j && inA[y] <= i:
			return inserted
		default:
			return removed
		}
	}
}

func nameOf(item any) string {
	item = plain(item)
	return jsontree.String(item, "name") + jsontree.String(item, "Name")
}
