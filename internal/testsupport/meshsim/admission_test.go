package meshsim_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
)

// The cases are in a file so that the end-to-end tests can put them to a real istiod.
func TestIstiodRefuses(t *testing.T) {
	data, err := os.ReadFile("testdata/admission.json")
	if err != nil {
		t.Fatal(err)
	}
	var cases []map[string]any
	if err := json.Unmarshal(data, &cases); err != nil {
		t.Fatal(err)
	}
	for _, object := range cases {
		want := object["refused"].(string)
		err := meshsim.IstiodRefuses(object)
		if (err != nil) != (want != "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", object["spec"], err, want)
		}
	}
}
