package delta

import (
	"testing"
	"time"

	"github.com/trafficshift/trafficshift/internal/ptr"

	"google.golang.org/protobuf/types/known/durationpb"
	"k8s.io/apimachinery/pkg/api/resource"
)

type (
	union interface{ isUnion() }
	left  struct{ Value string }
	right struct{ Value string }

	inline struct{ Inner []string }

	typed struct {
		inline
		Name     string `json:"name,omitempty"`
		Count    *uint16
		Labels   map[string]string
		Options  *inline
		Choice   union
		Timeout  *durationpb.Duration
		Quantity resource.Quantity
		At       time.Time
		Raw      tree
		Fixed    [1]*int
		Hook     func()
		hidden   int
	}

	// wrapper has the methods of a message, and is not one.
	wrapper struct {
		durationpb.Duration
		Extra string
	}
)

func (*left) isUnion()  {}
func (*right) isUnion() {}

func TestCompareTyped(t *testing.T) {
	noon, hook := time.Date(2020, 1, 1, 12, 0, 0, 0, time.UTC), func() {}
	for _, tc := range []struct {
		a, b typed
		want string
	}{
		{typed{}, typed{Labels: map[string]string{}, inline: inline{Inner: []string{}}, Raw: tree{"a": nil}}, ""},
		{typed{Name: "a"}, typed{inline: inline{Inner: []string{"x"}}}, "/Inner >[x]; /name a>"},
		{typed{}, typed{Count: ptr.To(uint16(0))}, "/Count >0"},
		{typed{}, typed{Options: &inline{}}, "/Options >map[]"},
		{typed{Choice: &left{"a"}}, typed{Choice: &right{"a"}}, "/Choice/left map[Value:a]>; /Choice/right >map[Value:a]"},
		{typed{Timeout: durationpb.New(time.Second)}, typed{Timeout: durationpb.New(time.Minute)}, "/Timeout 1s>60s"},
		{typed{Quantity: resource.MustParse("1Ki")}, typed{Quantity: resource.MustParse("1024")}, ""},
		{typed{At: noon}, typed{At: noon.In(time.FixedZone("", 3600))}, ""},
		{typed{Raw: tree{"a": 1}}, typed{Raw: tree{"a": 1.0}}, ""},
		{typed{Hook: hook}, typed{Hook: hook}, ""},
	} {
		expect(t, lenient(), tc.a, tc.b, tc.want)
	}
	expect(t, lenient(), &wrapper{Extra: "a"}, &wrapper{Extra: "b"}, "/Extra a>b")
}

func TestDifferenceThatJSONHidesIsStillAChange(t *testing.T) {
	if changes, err := lenient().Compare(typed{}, typed{hidden: 1}); err != nil || len(changes) != 1 {
		t.Errorf("got %v, %v", changes, err)
	}
}

func TestCloneSharesNothing(t *testing.T) {
	full := func() *typed {
		v := &typed{
			inline: inline{Inner: []string{"a"}}, Count: ptr.To(uint16(1)), Labels: map[string]string{"a": "b"}, Choice: &left{"a"},
			Timeout: durationpb.New(time.Second), Quantity: resource.MustParse("1"), Raw: tree{"a": []any{tree{}}}, Fixed: [1]*int{ptr.To(1)}, hidden: 1,
		}
		v.Quantity.ToDec() // moves the number behind an unexported pointer
		return v
	}
	original := full()
	clone, err := Clone(original)
	if err != nil {
		t.Fatal(err)
	}
	expect(t, Comparer{}, full(), clone, "")

	clone.Inner[0], *clone.Count, clone.Labels["a"], clone.Choice.(*left).Value = "x", 2, "x", "x"
	clone.Timeout.Seconds, clone.Raw["a"].([]any)[0].(tree)["x"], *clone.Fixed[0] = 2, 1, 2
	clone.Quantity.Add(resource.MustParse("1"))
	expect(t, Comparer{}, full(), original, "")
}

func TestCloneKeepsFieldsBesideAnEmbeddedMessage(t *testing.T) {
	clone, err := Clone(&wrapper{Duration: durationpb.Duration{Seconds: 1}, Extra: "a"})
	if err != nil || clone.Extra != "a" || clone.Seconds != 1 {
		t.Errorf("got %q, %d, %v", clone.Extra, clone.Seconds, err)
	}
}
