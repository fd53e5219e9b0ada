package meshsim

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const nginxCanary = "nginx.ingress.kubernetes.io/canary"

// ingressPath is one path of an Ingress.
type ingressPath struct {
	ingress, item tree
	host          string
}

func (p ingressPath) note(suffix string) string {
	return p.ingress.at("metadata", "annotations").str(nginxCanary + suffix)
}

func (p ingressPath) upstream() string {
	service := p.item.at("backend", "service")
	return service.str("name") + " " + service.at("port").str("name") + strconv.Itoa(int(service.at("port").num("number", 0)))
}

func (p ingressPath) destination(percent float64) Destination {
	service := p.item.at("backend", "service")
	return Destination{Namespace: p.ingress.at("metadata").str("namespace"), Service: service.str("name"), Port: int(service.at("port").num("number", 0)), Percent: percent}
}

func (p ingressPath) takes(r Request) bool {
	path := p.item.str("path")
	if p.host != "" && !covers(p.host, r.Host) {
		return false
	}
	if p.item.str("pathType") == "Exact" {
		return r.Path == path
	}
	return strings.HasPrefix(r.Path+"/", strings.TrimSuffix(path, "/")+"/")
}

// Nginx routes a request through the Ingresses of one namespace as ingress-nginx 1.15 does, by our
// reading of its source. Outcome.Route is the Ingress whose path takes it.
func Nginx(ingresses []map[string]any, r Request) (out Outcome) {
	r = r.withDefaults()
	var mains, canaries []ingressPath
	for _, ingress := range ingresses {
		for _, rule := range tree(ingress).at("spec").list("rules") {
			for _, item := range rule.at("http").list("paths") {
				if p := (ingressPath{ingress, item, rule.str("host")}); p.note("") == "true" {
					canaries = append(canaries, p)
				} else {
					mains = append(mains, p)
				}
			}
		}
	}
	taking := slices.DeleteFunc(slices.Clone(mains), func(p ingressPath) bool { return !p.takes(r) })
	if len(taking) == 0 {
		return out
	}
	main := slices.MaxFunc(taking, func(a, b ingressPath) int { return len(a.item.str("path")) - len(b.item.str("path")) })
	out = Outcome{Matched: true, Route: main.ingress, Needs: []string{main.destination(0).Service}}
	// A canary attaches to the upstream of its path, and is ignored if its own is that of any ordinary path.
	at := slices.IndexFunc(canaries, func(c ingressPath) bool {
		attaches := slices.ContainsFunc(mains, func(p ingressPath) bool {
			return p.upstream() == main.upstream() && p.host == c.host && p.item.str("path") == c.item.str("path") && p.item.str("pathType") == c.item.str("pathType")
		})
		return attaches && !slices.ContainsFunc(mains, func(p ingressPath) bool { return p.upstream() == c.upstream() })
	})
	var percent float64
	if at >= 0 {
		percent = canaries[at].share(r)
	}
	if percent < 100 {
		out.Destinations = append(out.Destinations, main.destination(100-percent))
	}
	if percent > 0 {
		out.Destinations = append(out.Destinations, canaries[at].destination(percent))
	}
	return out
}

// share drops an annotation that has a character which the controller does not allow by default.
func (p ingressPath) share(r Request) float64 {
	allowed := func(suffix, more string) string {
		if regexp.MustCompile(`^[a-zA-Z0-9\-._~/: ` + more + `]*$`).MatchString(p.note(suffix)) {
			return p.note(suffix)
		}
		return ""
	}
	value, pattern := allowed("-by-header-value", ""), allowed("-by-header-pattern", `^$\[\](){}*+?|&=\\`)
	if got, sent := r.Headers[strings.ToLower(allowed("-by-header", ""))]; sent {
		found, _ := regexp.MatchString(pattern, got)
		switch {
		case value != "" && got == value, value == "" && pattern != "" && found, value+pattern == "" && got == "always":
			return 100
		case value+pattern == "" && got == "never":
			return 0
		}
	}
	weight, _ := strconv.Atoi(p.note("-weight"))
	total, _ := strconv.Atoi(p.note("-weight-total"))
	return min(100*float64(weight)/float64(max(total, 100)), 100)
}
