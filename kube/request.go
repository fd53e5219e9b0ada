package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

const (
	acceptJSON = "application/json"
	// acceptMetadata spares both ends from encoding a body that the client has already.
	acceptMetadata = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
	fieldManager   = "trafficshift"
)

// address is an object or, without a name, a collection.
type address struct {
	kind            Kind
	namespace, name string
}

func (a address) ref() diff.Ref {
	return diff.Ref{Kind: a.kind.Kind, Namespace: a.namespace, Name: a.name}
}

func (c *Cluster) request(method string, a address) *rest.Request {
	path := a.kind.root()
	if a.namespace != "" {
		path += "/namespaces/" + a.namespace
	}
	path += "/" + a.kind.Resource
	if a.name != "" && method != http.MethodPost {
		path += "/" + a.name
	}
	return c.client.Verb(method).AbsPath(path)
}

func (c *Cluster) send(ctx context.Context, request *rest.Request) (jsontree.Tree, error) {
	result := request.Timeout(c.timeout).Do(ctx)
	for _, warning := range result.Warnings() {
		logr.FromContextOrDiscard(ctx).Info("The API server sent a warning", "warning", warning.Text)
	}
	if err := result.Error(); err != nil {
		return nil, err
	}
	data, _ := result.Raw()
	var reply jsontree.Tree
	err := json.Unmarshal(data, &reply)
	return reply, err
}

// fetch reads from the API server. It returns nil if there is no such object.
func (c *Cluster) fetch(ctx context.Context, a address) (jsontree.Tree, error) {
	if len(rest.IsValidPathSegmentName(a.name)) > 0 {
		return nil, nil // No object has such a name, and a slash in it would reach a subresource.
	}
	object, err := c.do(ctx, a, func(a address) *rest.Request { return c.request(http.MethodGet, a) })
	if err != nil && (!apierrors.IsNotFound(err) || isKindNotServed(err)) {
		return nil, requestError("get", a, err)
	}
	return object, nil
}

// pageSize bounds what the API server has to hold and encode for one reply.
const pageSize = "500"

// fetchAll lists from the API server. A kind that is not installed has no objects.
func (c *Cluster) fetchAll(ctx context.Context, a address, selector labels.Selector) (objects []jsontree.Tree, _ error) {
	for next := ""; ; {
		page, err := c.do(ctx, a, func(a address) *rest.Request {
			request := c.request(http.MethodGet, a).Param("limit", pageSize)
			if !selector.Empty() {
				request = request.Param("labelSelector", selector.String())
			}
			if next != "" {
				request = request.Param("continue", next)
			}
			return request
		})
		if err != nil && (!apierrors.IsNotFound(err) || next != "") {
			return nil, requestError("list", a, err)
		}
		for _, item := range jsontree.List(page, "items") {
			if object := jsontree.Map(item); object != nil {
				objects = append(objects, object)
			}
		}
		if next = jsontree.String(page, "metadata", "continue"); next == "" {
			return objects, nil
		}
	}
}

// isKindNotServed reports whether a 404 is about the path and not an object, whose name it would have in its details.
// That is so when a CRD is not installed, and also behind a broken proxy. Cluster.do tells the two apart.
func isKindNotServed(err error) bool {
	var status apierrors.APIStatus
	if !apierrors.IsNotFound(err) || !errors.As(err, &status) {
		return false
	}
	details := status.Status().Details
	return details == nil || details.Name == ""
}

// requestError turns the error of a request into a router.Error that says what to do about it.
func requestError(verb string, a address, err error) error {
	if _, typed := errors.AsType[*router.Error](err); typed {
		return err
	}
	e := &router.Error{Kind: router.ErrRetry, Object: a.ref(), Message: "cannot " + verb + " it", Cause: err}
	switch {
	case isKindNotServed(err):
		e.Kind = router.ErrUnsupported
		e.Message = fmt.Sprintf("the cluster does not serve %s; install that CRD", a.kind.GroupVersionResource().GroupResource())
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err), apierrors.IsNotFound(err) && verb != "create":
		e.Cause = fmt.Errorf("%w: %w", driver.ErrConflict, err)
	case apierrors.IsForbidden(err) && refusedByAdmission(err):
		e.Kind = router.ErrRejected
	case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
		e.Kind = router.ErrForbidden
		e.Message = fmt.Sprintf("it takes the verb %q on %q in API group %q", verb, a.kind.Resource, a.kind.Group)
	case strings.Contains(err.Error(), "unknown field"):
		e.Kind, e.Message = router.ErrUnsupported, "the cluster's CRD is too old for it"
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err), apierrors.IsRequestEntityTooLargeError(err), apierrors.IsNotFound(err):
		e.Kind = router.ErrRejected
	}
	return e
}

// refusedByAdmission tells the refusals that no right would cure from a missing one. The server gives
// both the status 403, so only its words set them apart.
func refusedByAdmission(err error) bool {
	return slices.ContainsFunc([]string{"quota", "being terminated", "admission webhook", "AdmissionPolicy", "denied request"},
		func(words string) bool { return strings.Contains(err.Error(), words) }) && !strings.Contains(err.Error(), `User "`)
}
