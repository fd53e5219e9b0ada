package jsontree_test

import (
	"encoding/json"
	"testing"

	"github.com/trafficshift/trafficshift/jsontree"
)

func TestFitsCountsAsTheEncoderDoes(t *testing.T) {
	for _, text := range []string{`{}`, `{"a":"bc"}`, `{"a":[],"b":{},"c":[1,"d",{"e":2}]}`} {
		var tree jsontree.Tree
		if err := json.Unmarshal([]byte(text), &tree); err != nil {
			t.Fatal(err)
		}
		if !jsontree.Fits(tree, len(text)) || jsontree.Fits(tree, len(text)-1) {
			t.Errorf("%s is not counted as %d bytes", text, len(text))
		}
	}
}
