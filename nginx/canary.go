package nginx

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

const (
	annotationPrefix = "nginx.ingress.kubernetes.io/"
	canaryAnnotation = annotationPrefix + "canary"
	// copiesAnnotation has the engine's name for each path's header test, since a path has no name of its own.
	copiesAnnotation = ownership.KeyPrefix + "copies"
	// copiedAnnotation has a digest of the annotations of other controllers, as they were when they were last copied.
	copiedAnnotation = ownership.KeyPrefix + "copied"
)

func isCanary(ingress kube.Tree) bool {
	canary, _ := strconv.ParseBool(jsontree.String(ingress, "metadata", "annotations", canaryAnnotation))
	return canary
}

// weightIn returns a canary's part of whole. As in the controllers, what is not an integer is 0, and a total is at least 100.
func weightIn(annotations map[string]string) int64 {
	weight, _ := strconv.ParseInt(annotations[canaryAnnotation+"-weight"], 10, 32)
	total, _ := strconv.ParseInt(annotations[canaryAnnotation+"-weight-total"], 10, 32)
	return min(max(weight, 0)*whole/max(total, 100), whole)
}

// Companions returns one Ingress for each split, since annotations apply to all of its paths. There
// are several only while some paths are held back.
func (d dialect) Companions(ctx context.Context, view kube.View, source *kube.Object, edits []driver.Edit) (companions []driver.Companion[kube.Tree], _ error) {
	plans, err := plan(view, source, edits)
	if err != nil {
		return nil, err
	}
	if len(plans) > 0 && view.Want() != nil && isCanary(source.Body) {
		return nil, &router.Error{Kind: router.ErrInvalid, Object: source.Ref, Message: "it is itself a canary Ingress; name the one that it stands beside"}
	}
	var groups [][]pathPlan
	for _, p := range plans {
		at := slices.IndexFunc(groups, func(group []pathPlan) bool {
			return group[0].canary.weight == p.canary.weight && group[0].canary.header == p.canary.header
		})
		switch {
		case p.canary.backend == nil:
		case at < 0:
			groups = append(groups, []pathPlan{p})
		default:
			groups[at] = append(groups[at], p)
		}
	}
	var shrinking []driver.Companion[kube.Tree]
	for i, group := range groups {
		ref := canaryRef(view, source.Ref, i)
		live, err := view.Get(ctx, ref)
		if err != nil {
			return nil, err
		}
		if companion := (driver.Companion[kube.Tree]{Ref: ref, Body: d.canaryIngress(ref, source.Body, live, group)}); live != nil && losesAPath(live.Body, group) {
			shrinking = append(shrinking, companion)
		} else {
			companions = append(companions, companion)
		}
	}
	bridges, err := d.bridges(ctx, view, source, plans)
	// A path that moves to another Ingress is added there before it is taken out here.
	return slices.Concat(bridges, companions, shrinking), err
}

// canaryIngress returns the one for some paths of a source. live is nil if it does not exist yet.
func (d dialect) canaryIngress(ref diff.Ref, source kube.Tree, live *kube.Object, group []pathPlan) kube.Tree {
	var others kube.Tree
	if live != nil {
		others = jsontree.With(live.Body, withoutKeys(live.Body, saysWhoGetsRequests), "metadata", "annotations")
	}
	body := manifest.Generate("networking.k8s.io/v1", ref, others, canaryTemplate(source, group))
	for key, value := range d.Labels {
		body = jsontree.With(body, value, "metadata", "labels", key)
	}
	if names := copyNames(group); names != "" {
		body = jsontree.With(body, names, "metadata", "annotations", copiesAnnotation)
	}
	return withOthersReports(body, source, cmp.Or(live, new(kube.Object)).Body)
}

// withOthersReports leaves alone what other controllers have made of their annotations on a live canary Ingress. Some
// keep a report on each Ingress, and would write it back for ever. They are copied again only when the source's change.
func withOthersReports(canary, source, live kube.Tree) kube.Tree {
	wanted, had := jsontree.Map(canary, "metadata", "annotations"), jsontree.Map(live, "metadata", "annotations")
	copied := withoutKeys(source, func(key string) bool {
		return strings.HasPrefix(key, annotationPrefix) || strings.HasPrefix(key, ownership.KeyPrefix) || key == classAnnotation || isLeftOut(key) || wanted[key] == nil
	})
	digest, isAsCopied := jsontree.Seed.Value(copied).Short(12), live != nil
	for key, value := range copied {
		isAsCopied = isAsCopied && had[key] == value
		if had[copiedAnnotation] == digest && had[key] != nil {
			canary = jsontree.With(canary, had[key], "metadata", "annotations", key)
		}
	}
	if len(copied) == 0 || isAsCopied && had[copiedAnnotation] == nil { // The digest is not worth a write of its own.
		return canary
	}
	return jsontree.With(canary, digest, "metadata", "annotations", copiedAnnotation)
}

// canaryRef names the nth canary Ingress of a source. Of several on one path only the oldest counts, so a
// predecessor's is used where there is one.
func canaryRef(view kube.View, source diff.Ref, nth int) diff.Ref {
	first := view.CompanionRef(source, kindIngress, "")
	adopted := slices.DeleteFunc(view.Companions(source), func(c *kube.Object) bool { return !view.Adopted(c.Ref) })
	switch {
	case nth < len(adopted):
		return adopted[nth].Ref
	case nth == len(adopted):
		return first
	}
	return view.CompanionRef(source, kindIngress, strconv.Itoa(nth-len(adopted)+1))
}

// IdleCompanion returns a canary Ingress that takes no request.
func (dialect) IdleCompanion(canary kube.Tree) kube.Tree {
	annotations := withoutKeys(canary, saysWhoGetsRequests)
	return jsontree.With(canary, canaryPath{}.among(annotations), "metadata", "annotations")
}

func losesAPath(live kube.Tree, group []pathPlan) bool {
	return slices.ContainsFunc(pathsOf(live), func(had path) bool {
		return !slices.ContainsFunc(group, func(p pathPlan) bool { return p.path.digest() == had.digest() })
	})
}

// canaryTemplate keeps the source's class, TLS, labels and annotations. Which of those a controller takes
// from the source anyway differs between them, and one left out could be the login or the allow-list.
func canaryTemplate(source kube.Tree, group []pathPlan) kube.Tree {
	annotations := group[0].canary.among(withoutKeys(source, isLeftOut))
	var rules []any
	for i, p := range group {
		if i == 0 || p.path.rule != group[i-1].path.rule {
			rules = append(rules, jsontree.With(jsontree.Map(jsontree.List(source, "spec", "rules")[p.path.rule]), nil, "http"))
		}
		rule := jsontree.Map(rules[len(rules)-1])
		items := append(jsontree.List(rule, "http", "paths"), jsontree.With(p.path.item, p.canary.backend, "backend"))
		rules[len(rules)-1] = jsontree.With(rule, items, "http", "paths")
	}
	spec := jsontree.With(jsontree.With(jsontree.Map(source, "spec"), nil, "defaultBackend"), rules, "rules")
	return kube.Tree{"metadata": kube.Tree{"labels": jsontree.Map(source, "metadata", "labels"), "annotations": annotations}, "spec": spec}
}

// among adds a canary's annotations to some others.
func (c canaryPath) among(annotations kube.Tree) kube.Tree {
	maps.Copy(annotations, c.header.annotations())
	// Otherwise a visitor whom a weight once sent to the canary would stay there.
	if c.weight == 0 && annotations[annotationPrefix+"affinity"] != nil {
		annotations[annotationPrefix+"affinity-canary-behavior"] = "legacy"
	}
	annotations[canaryAnnotation] = "true"
	if c.weight%100 == 0 {
		annotations[canaryAnnotation+"-weight"] = strconv.FormatInt(c.weight/100, 10)
	} else {
		annotations[canaryAnnotation+"-weight"], annotations[canaryAnnotation+"-weight-total"] = strconv.FormatInt(c.weight, 10), strconv.Itoa(whole)
	}
	return annotations
}

func copyNames(group []pathPlan) string {
	if group[0].canary.copyName == "" {
		return ""
	}
	names := map[string]string{}
	for _, p := range group {
		names[strconv.FormatUint(p.path.digest(), 36)] = p.canary.copyName
	}
	text, _ := json.Marshal(names) // A map of strings always encodes.
	return string(text)
}

// withoutKeys returns an Ingress's annotations, less those that drop is true of.
func withoutKeys(ingress kube.Tree, drop func(key string) bool) kube.Tree {
	kept := kube.Tree{}
	for key, value := range jsontree.Map(ingress, "metadata", "annotations") {
		if !drop(key) {
			kept[key] = value
		}
	}
	return kept
}

func saysWhoGetsRequests(key string) bool {
	return key == canaryAnnotation || strings.HasPrefix(key, canaryAnnotation+"-") || key == copiesAnnotation || key == copiedAnnotation
}
