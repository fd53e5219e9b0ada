package ctrlkittest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// transport turns each request of a router into a call of a client.
type transport struct {
	client client.Client
	// mu guards the scheme, to which a fake client adds each kind that it has not seen.
	mu sync.Mutex
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	var body []byte
	if request.Body != nil {
		defer request.Body.Close()
		var err error
		if body, err = io.ReadAll(request.Body); err != nil {
			return nil, err
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	reply, err := t.serve(request, body)
	code := http.StatusOK
	if err != nil {
		var failure apierrors.APIStatus
		if !errors.As(err, &failure) {
			return nil, err
		}
		status := failure.Status()
		status.APIVersion, status.Kind = "v1", "Status"
		reply, code = status, cmp.Or(int(status.Code), http.StatusInternalServerError)
	}
	data, err := json.Marshal(reply)
	if err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: code, Request: request, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(bytes.NewReader(data))}, nil
}

// target is what a request's path names. Its later parts may be empty.
type target struct {
	schema.GroupVersionResource
	client.ObjectKey
}

func parsePath(path string) (to target, ok bool) {
	parts := strings.Split(strings.Trim(path, "/"), "/")
	if parts[0] == "api" {
		parts = slices.Insert(parts, 1, "") // The core group has no name.
	} else if parts[0] != "apis" {
		return to, false
	}
	if len(parts) > 5 && parts[3] == "namespaces" {
		to.Namespace = parts[4]
		parts = slices.Delete(parts, 3, 5)
	}
	parts = append(parts, "", "", "", "")
	to.Group, to.Version, to.Resource, to.Name = parts[1], parts[2], parts[3], parts[4]
	return to, true
}

// errNotServed is what an API server says of a path that it does not have.
func errNotServed() error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound}}
}

func (t *transport) serve(request *http.Request, body []byte) (any, error) {
	ctx := request.Context()
	to, ok := parsePath(request.URL.Path)
	switch {
	case !ok:
		return nil, errNotServed()
	case to.Resource == "":
		return t.discover(to.GroupVersion()), nil
	}
	kind, err := t.kindOf(to.GroupVersionResource)
	switch {
	case err != nil:
		return nil, err
	case request.Method == http.MethodPost || request.Method == http.MethodPut:
		return t.write(ctx, body, request.Method == http.MethodPost)
	case to.Name == "":
		items, err := t.listAsSeen(ctx, kind, to, request.URL.Query().Get("labelSelector"))
		return &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": "v1", "kind": "List"}, Items: items}, err
	case kind.Empty():
		return nil, apierrors.NewNotFound(to.GroupResource(), to.Name)
	}
	object, err := t.get(ctx, kind, to.ObjectKey)
	if err != nil || request.Method != http.MethodDelete {
		return withGatewayStatus(object), err
	}
	var options metav1.DeleteOptions
	if err := json.Unmarshal(body, &options); err != nil {
		return nil, err
	}
	return object, t.client.Delete(ctx, object, &client.DeleteOptions{Preconditions: options.Preconditions})
}

func (t *transport) get(ctx context.Context, kind schema.GroupVersionKind, key client.ObjectKey) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	return object, t.client.Get(ctx, key, object)
}

// list returns nothing for the zero kind, which is one that the client has never been given.
func (t *transport) list(ctx context.Context, kind schema.GroupVersionKind, namespace string, selector labels.Selector) ([]unstructured.Unstructured, error) {
	if kind.Empty() {
		return nil, nil
	}
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	err := t.client.List(ctx, list, &client.ListOptions{Namespace: namespace, LabelSelector: selector})
	return list.Items, err
}

func (t *transport) write(ctx context.Context, body []byte, create bool) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	err := object.UnmarshalJSON(body)
	switch {
	case err != nil:
		return nil, err
	case create:
		object.SetUID(uuid.NewUUID())
		object.SetCreationTimestamp(metav1.Now())
		err = t.client.Create(ctx, object)
	default:
		object = withoutGatewayStatus(object)
		err = t.client.Update(ctx, object)
	}
	return withGatewayStatus(object), err
}
