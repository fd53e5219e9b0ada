package kubetest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/trafficshift/trafficshift/jsontree"
)

// accessReviews are all answered with yes, since the server has no roles.
const accessReviews = "selfsubjectaccessreviews"

// serve carries a call out and returns the value to send back.
func (s *Server) serve(c *call) (reply any, err error) {
	if c.Write {
		s.mutate(func() { reply, err = s.dispatch(c) })
		return reply, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.dispatch(c)
}

func (s *Server) dispatch(c *call) (any, error) {
	if c.Kind == groupListKind && c.Verb == "get" {
		if c.aggregated {
			return s.discoverAll(), nil
		}
		return s.discoverGroups(), nil
	}
	if c.Kind == groupKind && c.Verb == "get" {
		for _, group := range s.discoverGroups().Groups {
			if group.Name == c.Name {
				return group, nil
			}
		}
		return nil, noRoute{}
	}
	if c.resource == accessReviews {
		return tree{"apiVersion": c.version.String(), "kind": "SelfSubjectAccessReview", "status": tree{"allowed": true}}, nil
	}
	if c.resource == "" && c.Verb == "get" {
		return s.discover(c)
	}
	if s.tables[c.kind] == nil {
		return nil, noRoute{}
	}
	switch c.Verb {
	case "get":
		if object := s.tables[c.kind].get(key{c.Namespace, c.Name}); object != nil {
			return object, nil
		}
		return nil, apierrors.NewNotFound(c.kind.groupResource(), c.Name)
	case "list":
		return s.serveList(c)
	case "create", "update":
		return s.serveWrite(c)
	case "delete":
		return s.serveDelete(c)
	}
	return nil, apierrors.NewMethodNotSupported(c.kind.groupResource(), c.Verb)
}

func (s *Server) serveList(c *call) (any, error) {
	byLabels, err := labels.Parse(c.query.Get("labelSelector"))
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	byFields, err := fields.ParseSelector(c.query.Get("fieldSelector"))
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	for _, r := range byFields.Requirements() {
		if r.Field != "metadata.name" && r.Field != "metadata.namespace" {
			return nil, apierrors.NewBadRequest("field label not supported: " + r.Field)
		}
	}
	items := []any{}
	for _, object := range s.tables[c.kind].list(c.Namespace, byLabels) {
		if at := keyOf(object); byFields.Matches(fields.Set{"metadata.name": at.name, "metadata.namespace": at.namespace}) {
			items = append(items, object)
		}
	}
	metadata := tree{"resourceVersion": strconv.FormatUint(s.version, 10)}
	if namespace, name, resumes := strings.Cut(c.query.Get("continue"), "/"); resumes {
		items = slices.DeleteFunc(items, func(item any) bool { return compareKeys(keyOf(jsontree.Map(item)), key{namespace, name}) <= 0 })
	}
	if limit, _ := strconv.Atoi(c.query.Get("limit")); limit > 0 && limit < len(items) {
		last := keyOf(jsontree.Map(items[limit-1]))
		if metadata["continue"] = last.namespace + "/" + last.name; byLabels.Empty() && byFields.Empty() {
			metadata["remainingItemCount"] = len(items) - limit
		}
		items = items[:limit]
	}
	return tree{"apiVersion": c.version.String(), "kind": c.kind.Kind + "List", "metadata": metadata, "items": items}, nil
}

func (s *Server) serveWrite(c *call) (any, error) {
	object, err := decode(c.body)
	if err != nil {
		return nil, err
	}
	at, gvk := keyOf(object), gvkOf(object)
	switch {
	case gvk != c.kind.GroupVersionKind && (c.kind.isCustom() || !gvk.Empty()):
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the object is a %q, and the URL is that of a %q", gvk, c.kind.GroupVersionKind))
	case c.kind.namespaced && cmp.Or(at.namespace, c.Namespace) != c.Namespace:
		return nil, apierrors.NewBadRequest("the namespace of the provided object does not match the namespace sent on the request")
	case c.Verb == "update" && at.name != c.Name:
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the name of the object (%s) does not match the name on the URL (%s)", at.name, c.Name))
	}
	object = jsontree.With(object, c.Namespace, "metadata", "namespace")
	mode := writeMode{dryRun: c.query.Has("dryRun")}
	if c.Verb == "create" {
		return s.create(c.kind, object, mode)
	}
	return s.update(c.kind, object, mode)
}

func (s *Server) serveDelete(c *call) (any, error) {
	options := metav1.DeleteOptions{DryRun: c.query["dryRun"]}
	if len(c.body) > 0 {
		if err := json.Unmarshal(c.body, &options); err != nil {
			return nil, apierrors.NewBadRequest("delete options: " + err.Error())
		}
	}
	lingering, err := s.deleteWith(c.kind, key{c.Namespace, c.Name}, options)
	if err != nil || lingering != nil {
		return lingering, err
	}
	return metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusSuccess,
		Details: &metav1.StatusDetails{Group: c.kind.Group, Kind: c.kind.resource, Name: c.Name},
	}, nil
}
