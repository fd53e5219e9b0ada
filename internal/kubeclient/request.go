package kubeclient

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

// What requests say of themselves.
const (
	AcceptJSON = "application/json"
	// AcceptMetadata spares both ends from encoding a body that the client has already.
	AcceptMetadata = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
	FieldManager   = "trafficshift"
)

// Address is an object or, without a name, a collection.
type Address struct {
	Kind            Kind
	Namespace, Name string
}

// Ref names it as errors and plans do.
func (a Address) Ref() diff.Ref {
	return diff.Ref{Kind: a.Kind.Kind, Namespace: a.Namespace, Name: a.Name}
}

// Path begins a GET of something else than objects.
func (c *Client) Path(segments ...string) *rest.Request {
	return c.rest.Get().AbsPath(segments...).Timeout(c.timeout)
}

// Request begins one for an object or a collection.
func (c *Client) Request(method string, a Address) *rest.Request {
	path := RootOf(a.Kind)
	if a.Namespace != "" {
		path += "/namespaces/" + a.Namespace
	}
	path += "/" + a.Kind.Resource
	if a.Name != "" && method != http.MethodPost {
		path += "/" + a.Name
	}
	return c.rest.Verb(method).AbsPath(path)
}

// Send makes a request within the time limit, and decodes its reply.
func (c *Client) Send(ctx context.Context, request *rest.Request) (Tree, error) {
	result := request.Timeout(c.timeout).Do(ctx)
	for _, warning := range result.Warnings() {
		logr.FromContextOrDiscard(ctx).Info("The API server sent a warning", "warning", warning.Text)
	}
	if err := result.Error(); err != nil {
		return nil, err
	}
	data, _ := result.Raw()
	var reply Tree
	err := json.Unmarshal(data, &reply)
	return reply, err
}

// Fetch reads from the API server. It returns nil if there is no such object.
func (c *Client) Fetch(ctx context.Context, a Address) (Tree, error) {
	if len(rest.IsValidPathSegmentName(a.Name)) > 0 {
		return nil, nil // No object has such a name, and a slash in it would reach a subresource.
	}
	object, err := c.Do(ctx, a, func(a Address) *rest.Request { return c.Request(http.MethodGet, a) })
	if err != nil && (!apierrors.IsNotFound(err) || IsKindNotServed(err)) {
		return nil, RequestError("get", a, err)
	}
	return object, nil
}

// pageSize bounds what the API server has to hold and encode for one reply.
const pageSize = "500"

// FetchAll lists from the API server. A kind that is not installed has no objects.
func (c *Client) FetchAll(ctx context.Context, a Address, selector labels.Selector) (objects []Tree, _ error) {
	for next := ""; ; {
		page, err := c.Do(ctx, a, func(a Address) *rest.Request {
			request := c.Request(http.MethodGet, a).Param("limit", pageSize)
			if !selector.Empty() {
				request = request.Param("labelSelector", selector.String())
			}
			if next != "" {
				request = request.Param("continue", next)
			}
			return request
		})
		if err != nil && (!apierrors.IsNotFound(err) || next != "") {
			return nil, RequestError("list", a, err)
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

// IsKindNotServed reports whether a 404 is about the path and not an object, whose name it would have in its details.
// That is so when a CRD is not installed, and also behind a broken proxy. Client.Do tells the two apart.
func IsKindNotServed(err error) bool {
	var status apierrors.APIStatus
	if !apierrors.IsNotFound(err) || !errors.As(err, &status) {
		return false
	}
	details := status.Status().Details
	return details == nil || details.Name == ""
}

// RequestError turns the error of a request into a router.Error that says what to do about it.
func RequestError(verb string, a Address, err error) error {
	if errors.As(err, new(*router.Error)) {
		return err
	}
	e := &router.Error{Kind: router.ErrRetry, Object: a.Ref(), Message: "cannot " + verb + " it", Cause: err}
	switch {
	case IsKindNotServed(err):
		e.Kind = router.ErrUnsupported
		e.Message = fmt.Sprintf("the cluster does not serve %s; install that CRD", a.Kind.GroupVersionResource().GroupResource())
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err), apierrors.IsNotFound(err) && verb != "create":
		e.Cause = fmt.Errorf("%w: %w", driver.ErrConflict, err)
	case apierrors.IsForbidden(err) && refusedByAdmission(err):
		e.Kind = router.ErrRejected
	case apierrors.IsUnauthorized(err):
		e.Message = "the API server does not accept the credentials; they may have expired"
	case apierrors.IsForbidden(err):
		e.Kind = router.ErrForbidden
		e.Message = fmt.Sprintf("it takes the verb %q on %q in API group %q", verb, a.Kind.Resource, a.Kind.Group)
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
