package manifest_test

import (
	"fmt"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube/manifest"
)

// A generated object does not get the labels by which a deployment tool would take it for its own.
func ExampleGenerate() {
	template := jsontree.Tree{
		"metadata": jsontree.Tree{"labels": jsontree.Tree{"team": "shop", "app.kubernetes.io/instance": "web"}},
		"spec":     jsontree.Tree{"host": "web"},
	}
	object := manifest.Generate("acme.io/v1", diff.Ref{Kind: "Route", Namespace: "shop", Name: "web"}, nil, template)

	fmt.Println(jsontree.Strings(object, "metadata", "labels"), object["spec"])
	// Output: map[team:shop] map[host:web]
}
