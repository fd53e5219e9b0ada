package jsontree

import "math"

// Hash is a running 64-bit FNV-1a digest. Stored records and generated names hold
// these values, so the arithmetic must never change.
type Hash uint64

// Seed is the digest of nothing.
const Seed Hash = 14695981039346656037

const prime = 1099511628211

// Text adds a string. Its length goes in too, so that "ab","c" differs from "a","bc".
func (h Hash) Text(text string) Hash {
	for i := range len(text) {
		h = (h ^ Hash(text[i])) * prime
	}
	return h.Uint(uint64(len(text)))
}

// Uint adds a number.
func (h Hash) Uint(n uint64) Hash {
	for range 8 {
		h = (h ^ Hash(n&0xff)) * prime
		n >>= 8
	}
	return h
}

// Labels adds a map, whatever its order.
func (h Hash) Labels(labels map[string]string) Hash {
	var sum Hash
	for key, value := range labels {
		sum += Seed.Text(key).Text(value)
	}
	return h.Uint(uint64(sum))
}

// Value adds a JSON value, whatever the order of its keys. Null and an empty list add
// nothing, although a key that holds one does.
func (h Hash) Value(value any) Hash {
	switch v := value.(type) {
	case Tree:
		var sum Hash
		for key, item := range v {
			sum += Seed.Text(key).Value(item)
		}
		return h.Text("{").Uint(uint64(sum))
	case []any:
		for _, item := range v {
			h = h.Text("[").Value(item)
		}
		if len(v) > 0 {
			return h.Text("]")
		}
	case string:
		return h.Text(`"`).Text(v)
	case bool:
		if v {
			return h.Text("true")
		}
		return h.Text("false")
	default:
		if n, ok := Number(v); ok {
			if n == 0 {
				n = 0 // not -0
			}
			return h.Text("#").Uint(math.Float64bits(n))
		}
	}
	return h
}

// Short spells the digest as n lower-case letters and digits, at most 12.
func (h Hash) Short(n int) string {
	const alphabet = "0123456789abcdefghjkmnpqrstvwxyz"
	var out [12]byte
	h ^= h >> 32 // FNV mixes its low bits least
	for i := range out {
		out[i] = alphabet[h&31]
		h >>= 5
	}
	return string(out[:min(max(n, 0), len(out))])
}
