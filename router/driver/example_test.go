package driver_test

import (
	"fmt"

	"github.com/trafficshift/trafficshift/router/driver"
)

// A Dialect's Render splices the engine's edits into its own list of routes. For a whole
// provider, see examples/provider.
func Example() {
	routes := []string{"stale copy", "main", "other"}
	edits := []driver.Edit{
		{Route: driver.Route{Section: "http", Index: 0}, Drop: true},
		{Route: driver.Route{Section: "http", Index: 1}, Copies: []driver.Copy{{Name: "fresh copy"}}},
	}
	routes, err := driver.Splice(routes, "http", edits, func(route string, edit driver.Edit) ([]string, error) {
		return []string{edit.Copies[0].Name, route}, nil
	})
	fmt.Printf("%q %v\n", routes, err)
	// Output: ["fresh copy" "main" "other"] <nil>
}
