package istiomesh_test

import (
	"fmt"

	"github.com/trafficshift/trafficshift/kube/istiomesh"
	"github.com/trafficshift/trafficshift/router"
)

func Example() {
	changes := istiomesh.ClonedClusters("shop", []router.Backend{{Service: "web-canary", CloneOf: "web"}})
	fmt.Println(changes[0].From.Name, "->", changes[0].To.Name)
	// Output: Service web -> Service web-canary
}
