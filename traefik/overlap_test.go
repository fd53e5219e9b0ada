package traefik

import "testing"

func TestWhichRulesAreKnownToShareNoRequest(t *testing.T) {
	for _, c := range []struct {
		a, b     string
		disjoint bool
	}{
		{`Host("a")`, `Host("b") && Path("/x")`, true},
		{`Host("a")`, `Host("A")`, false},
		{`Host("a") || Host("b")`, `Host("b") || Host("c")`, false},
		{`Host("*.a")`, `Host("x.a")`, false},
		{`HostRegexp("^.+[.]shop$")`, `Host("x.blog")`, true},
		{`HostRegexp("^.+[.]shop$")`, `Host("X.Shop")`, false},
		{`HostRegexp("^.+[.]shop$")`, `Host("*.blog")`, true},
		{`HostRegexp("^.+[.]shop$")`, `HostRegexp("[.]blog$")`, true},
		{`HostRegexp("^.+[.]shop$")`, `HostRegexp("[.]blog")`, false},
		{`HostRegexp("^.+[.]shop$")`, `HostRegexp("(?i)x[.]SHOP$")`, false},
		{`HostRegexp("^.+[.]shop$")`, `Path("/x")`, false},
		{`Host("a")`, `!Host("b")`, false},
		{`Host("a")`, `PathPrefix("/x")`, false},
		{`PathPrefix("/api")`, `PathPrefix("/apiv2")`, false},
		{`PathPrefix("/api")`, `Path("/a")`, true},
		{`Host("a") && (Path("/w") || Path("/x"))`, `Method("POST") && Path("/y")`, true},
	} {
		a, aValid := parseRule(c.a)
		b, bValid := parseRule(c.b)
		if !aValid || !bValid || areDisjoint(a, b) != c.disjoint || areDisjoint(b, a) != c.disjoint {
			t.Errorf("%s and %s: want disjoint to be %v", c.a, c.b, c.disjoint)
		}
	}
}

// Such a rule in a copy's would keep Traefik from loading the copy too.
func TestARuleThatTraefikCannotLoadIsNotValid(t *testing.T) {
	for _, rule := range []string{"", `Host("a"`, `Headers("a", "b")`, `Host("a", "b")`, `Host("a") + Path("/")`} {
		if _, valid := parseRule(rule); valid {
			t.Errorf("%s is taken for valid", rule)
		}
	}
}
