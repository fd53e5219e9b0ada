package engine_test

import (
	"fmt"

	"github.com/trafficshift/trafficshift/router/driver"
	"github.com/trafficshift/trafficshift/router/engine"
)

// A Setup is checked before anything is read. For a whole Platform, see routertest.Fake's.
func Example() {
	_, err := engine.New(engine.Setup[string]{Config: driver.Config{ProviderName: "acme"}})
	fmt.Println(err)
	// Output: invalid: a router needs a ProviderName, a Platform and a Provider
}
