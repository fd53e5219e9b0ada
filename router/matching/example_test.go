package matching_test

import (
	"fmt"

	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/matching"
)

func Example() {
	both, ok, _ := matching.Intersect(router.StringMatch{Prefix: "/api"}, router.StringMatch{Prefix: "/api/v2"})
	fmt.Println(both.Prefix, ok)
	_, ok, _ = matching.Intersect(router.StringMatch{Prefix: "/api"}, router.StringMatch{Exact: "/health"})
	fmt.Println(ok)
	// Output:
	// /api/v2 true
	// false
}
