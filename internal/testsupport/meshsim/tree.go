package meshsim

import (
	"regexp"
	"strings"
)

// tree is a JSON object. Its readers treat absent, null and mistyped alike.
type tree map[string]any

func (t tree) has(key string) bool { return t[key] != nil }

func (t tree) at(path ...string) tree {
	for _, key := range path {
		t, _ = t[key].(map[string]any)
	}
	return t
}

func (t tree) str(key string) string {
	s, _ := t[key].(string)
	return s
}

func (t tree) num(key string, absent float64) float64 {
	switch n := t[key].(type) {
	case float64:
		return n
	case int64:
		return float64(n)
	case int:
		return float64(n)
	}
	return absent
}

func (t tree) list(key string) []tree {
	items, _ := t[key].([]any)
	out := make([]tree, len(items))
	for i, item := range items {
		out[i], _ = item.(map[string]any)
	}
	return out
}

// listOrDefault reads an empty list as one empty entry, which is how both APIs
// spell "anything".
func (t tree) listOrDefault(key string) []tree {
	if items := t.list(key); len(items) > 0 {
		return items
	}
	return []tree{{}}
}

func (t tree) strings(key string) []string {
	items, _ := t[key].([]any)
	out := make([]string, len(items))
	for i, item := range items {
		out[i], _ = item.(string)
	}
	return out
}

func (t tree) stringMap(key string) map[string]string {
	m := t.at(key)
	if len(m) == 0 {
		return nil
	}
	out := make(map[string]string, len(m))
	for name := range m {
		out[name] = m.str(name)
	}
	return out
}

// matchesWhole applies a regex as Envoy does, to the whole value.
func matchesWhole(pattern, value string) bool {
	re, err := regexp.Compile(pattern)
	if err != nil {
		return false
	}
	re.Longest()
	span := re.FindStringIndex(value)
	return span != nil && span[0] == 0 && span[1] == len(value)
}

// covers reports whether pattern, which may start with "*", includes host.
func covers(pattern, host string) bool {
	if suffix, wild := strings.CutPrefix(pattern, "*"); wild {
		return strings.HasSuffix(host, suffix)
	}
	return pattern == host
}

func selects(selector, labels map[string]string) bool {
	for name, want := range selector {
		if got, ok := labels[name]; !ok || got != want {
			return false
		}
	}
	return true
}
