package jsontree_test

import (
	"fmt"

	"github.com/trafficshift/trafficshift/jsontree"
)

func Example() {
	cached := jsontree.Tree{"spec": jsontree.Tree{"weight": int64(10)}}
	edited := jsontree.With(cached, int64(50), "spec", "weight")

	fmt.Println(jsontree.Int(cached, "spec", "weight"), jsontree.Int(edited, "spec", "weight"))
	fmt.Println(jsontree.Seed.Value(cached) == jsontree.Seed.Value(edited))
	// Output:
	// 10 50
	// false
}
