package kubeclient

import (
	"context"
	"encoding/json"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trafficshift/trafficshift/jsontree"
)

// May asks the API server whether the caller has a right. Any caller may ask that, and nothing is stored.
func (c *Client) May(ctx context.Context, verb string, a Address) (bool, error) {
	reviews := Address{Kind: Kind{schema.GroupVersionKind{Group: "authorization.k8s.io", Version: "v1", Kind: "SelfSubjectAccessReview"}, "selfsubjectaccessreviews"}}
	review, _ := json.Marshal(Tree{ // A tree of strings always encodes.
		"apiVersion": reviews.Kind.GroupVersion().String(), "kind": reviews.Kind.Kind,
		"spec": Tree{"resourceAttributes": Tree{"verb": verb, "group": a.Kind.Group, "resource": a.Kind.Resource, "namespace": a.Namespace}},
	})
	reply, err := c.Send(ctx, c.Request(http.MethodPost, reviews).SetHeader("Content-Type", AcceptJSON).Body(review))
	if err != nil {
		return false, RequestError("create", reviews, err)
	}
	return jsontree.Get(reply, "status", "allowed") == true, nil
}
