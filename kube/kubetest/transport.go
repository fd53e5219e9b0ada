package kubetest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trafficshift/trafficshift/jsontree"
)

// call is a parsed HTTP request.
type call struct {
	Request
	version      schema.GroupVersion
	resource     string // empty for discovery
	kind         *kind  // nil if the path leads to none
	query        url.Values
	body         []byte
	metadataOnly bool
	// aggregated is set if the client takes the kinds of all API groups in one reply.
	aggregated bool
}

// noRoute is the error for a path that nothing serves. It is not a Status, just as
// a real server's is not.
type noRoute struct{}

func (noRoute) Error() string { return "404 page not found" }

// RoundTrip implements [http.RoundTripper]. It fails only if the request's context
// has ended or its body cannot be read.
func (s *Server) RoundTrip(req *http.Request) (*http.Response, error) {
	c, err := parseCall(req)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	s.resolve(c)
	s.requests = append(s.requests, c.Request)
	intercept, afterWrite := s.intercept, s.afterWrite
	s.mu.Unlock()

	var fault Fault
	if intercept != nil {
		fault = intercept(c.Request)
	}
	var reply any
	if fault.Status == 0 || fault.Applied {
		reply, err = s.serve(c)
		if err == nil && c.Write && afterWrite != nil {
			afterWrite(c.Request)
		}
	}
	if fault.Status != 0 {
		err = injected(c, fault.Status)
	}
	return respond(req, c, reply, err)
}

func parseCall(req *http.Request) (*call, error) {
	c := &call{query: req.URL.Query(), metadataOnly: strings.Contains(req.Header.Get("Accept"), "as=PartialObjectMetadata")}
	c.aggregated = strings.Contains(req.Header.Get("Accept"), "g=apidiscovery.k8s.io;v=v2;")
	var err error
	if req.Body != nil {
		c.body, err = io.ReadAll(req.Body)
		err = errors.Join(err, req.Body.Close())
	}
	if err != nil {
		return nil, err
	}
	c.parsePath(req.URL.Path)
	c.Write = req.Method != http.MethodGet && c.resource != accessReviews
	switch {
	case req.Method == http.MethodPost && c.Name == "":
		c.Verb = "create"
		var named struct{ Metadata struct{ Name string } }
		if json.Unmarshal(c.body, &named) == nil {
			c.Name = named.Metadata.Name
		}
	case req.Method == http.MethodPut && c.Name != "":
		c.Verb = "update"
	case req.Method == http.MethodDelete && c.Name == "":
		c.Verb = "deletecollection"
	case !c.Write && (c.query.Get("watch") == "true" || c.query.Get("watch") == "1"):
		c.Verb = "watch"
	case !c.Write && c.Name == "" && c.resource != "":
		c.Verb = "list"
	default:
		c.Verb = strings.ToLower(req.Method)
	}
	return c, req.Context().Err()
}

func (c *call) parsePath(path string) {
	parts := strings.Split(strings.Trim(path, "/"), "/")
	switch {
	case len(parts) == 1 && parts[0] == "apis":
		c.Kind, c.Name = groupListKind, parts[0]
		return
	case len(parts) == 2 && parts[0] == "apis":
		c.Kind, c.Name = groupKind, parts[1]
		return
	case len(parts) >= 2 && parts[0] == "api":
		c.version, parts = schema.GroupVersion{Version: parts[1]}, parts[2:]
	case len(parts) >= 3 && parts[0] == "apis":
		c.version, parts = schema.GroupVersion{Group: parts[1], Version: parts[2]}, parts[3:]
	default:
		return
	}
	if len(parts) >= 3 && parts[0] == "namespaces" {
		c.Namespace, parts = parts[1], parts[2:]
	}
	if len(parts) == 0 {
		c.Kind, c.Name = "APIResourceList", c.version.String()
		return
	}
	c.resource = parts[0]
	if len(parts) > 1 {
		c.Name = parts[1]
	}
	if len(parts) > 2 {
		c.resource += "/" + strings.Join(parts[2:], "/") // a subresource, which no kind serves
	}
	c.Kind = c.resource
}

// resolve finds the kind that the path of c leads to.
func (s *Server) resolve(c *call) {
	k := s.findKind(func(k *kind) bool { return k.Group == c.version.Group && k.resource == c.resource })
	if k == nil {
		return
	}
	c.Kind = k.Kind
	if k.Version == c.version.Version && (k.namespaced == (c.Namespace != "") || k.namespaced && c.Verb == "list") {
		c.kind = k
	}
}

func injected(c *call, status int) error {
	resource := schema.GroupResource{Group: c.version.Group, Resource: c.resource}
	method := http.MethodGet
	if c.Verb == "create" {
		method = http.MethodPost // makes a 409 AlreadyExists instead of Conflict
	}
	return apierrors.NewGenericServerResponse(status, method, resource, c.Name, "fault injected by kubetest", 0, false)
}

func respond(req *http.Request, c *call, reply any, err error) (*http.Response, error) {
	code := http.StatusOK
	var refusal *apierrors.StatusError
	switch {
	case errors.As(err, &refusal):
		status := refusal.Status()
		status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		code, reply = int(status.Code), status
	case errors.Is(err, noRoute{}):
		return response(req, http.StatusNotFound, "text/plain; charset=utf-8", []byte(err.Error()+"\n")), nil
	case err != nil:
		return nil, err
	case c.Verb == "create":
		code = http.StatusCreated
	}
	if object, ok := reply.(tree); ok && c.metadataOnly {
		reply = partial(object, c.Verb == "list")
	}
	body, err := json.Marshal(reply)
	if err != nil {
		return nil, err
	}
	return response(req, code, runtime.ContentTypeJSON, body), nil
}

// partial strips an object, or the items of a list, down to metadata.
func partial(object tree, isList bool) tree {
	out := tree{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": object["metadata"]}
	if isList {
		items := []any{}
		for _, item := range jsontree.List(object, "items") {
			items = append(items, partial(jsontree.Map(item), false))
		}
		out["kind"], out["items"] = "PartialObjectMetadataList", items
	}
	return out
}

func response(req *http.Request, code int, contentType string, body []byte) *http.Response {
	return &http.Response{
		Status: fmt.Sprintf("%d %s", code, http.StatusText(code)), StatusCode: code,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header:        http.Header{"Content-Type": {contentType}},
		Body:          io.NopCloser(bytes.NewReader(body)),
		ContentLength: int64(len(body)),
		Request:       req,
	}
}
