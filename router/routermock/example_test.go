package routermock_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"go.uber.org/mock/gomock"

	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/routermock"
)

var (
	_ router.Router    = (*routermock.MockRouter)(nil)
	_ router.Readiness = (*routermock.MockReadiness)(nil)
	_ router.Observer  = (*routermock.MockObserver)(nil)
	_ ownership.Policy = (*routermock.MockPolicy)(nil)
)

// reporter stands in for the *testing.T of a test.
type reporter struct{}

func (reporter) Errorf(format string, args ...any) { log.Panicf(format, args...) }
func (reporter) Fatalf(format string, args ...any) { log.Panicf(format, args...) }

func Example() {
	t, want := reporter{}, router.Traffic{Stable: router.Backend{Service: "web"}}

	controller := gomock.NewController(t)
	defer controller.Finish()
	r := routermock.NewMockRouter(controller)
	r.EXPECT().Apply(gomock.Any(), want).Return(router.Result{Reason: router.ReasonPending, RequeueAfter: time.Second}, nil)

	result, err := r.Apply(context.Background(), want)
	fmt.Println(result.Reason, result.RequeueAfter, err)
	// Output: Pending 1s <nil>
}
