package appmesh_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/internal/ptr"

	sdk "github.com/aws/aws-sdk-go-v2/service/appmesh"
	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"
	"github.com/aws/smithy-go"
	"go.uber.org/mock/gomock"

	"github.com/trafficshift/trafficshift/appmesh"
	"github.com/trafficshift/trafficshift/appmesh/appmeshmock"
	"github.com/trafficshift/trafficshift/appmesh/appmeshtest"
	"github.com/trafficshift/trafficshift/router"
)

// before runs f once, ahead of the next call of an operation.
func (w *world) before(operation string, f func()) {
	w.Intercept(func(call appmeshtest.Call) appmeshtest.Fault {
		if call.Operation == operation {
			w.Intercept(nil)
			f()
		}
		return appmeshtest.Fault{}
	})
}

func (w *world) failAll(operation, code string) {
	w.Intercept(func(call appmeshtest.Call) (fault appmeshtest.Fault) {
		if call.Operation == operation {
			fault.Code = code
		}
		return fault
	})
}

func TestEveryPageIsRead(t *testing.T) {
	w := newWorld(t, routes{"a": prefix("/a", to("v1", 100)), "b": prefix("/b", to("v1", 100)), "c": prefix("/c", to("v1", 100))})
	before := w.state()
	w.SetPageSize(1)
	config := editing()
	config.VirtualNodes = generatedNodes("v4")
	w.apply(config, with(share("v4", 10)))
	w.sends(get("/c"), "v1=90 v4=10")
	w.sweepAway(allGone)
	w.isBackTo(before)
}

func TestRefusalsHaveTheirKindAndKeepTheirCause(t *testing.T) {
	for code, kind := range map[string]error{
		"TooManyRequestsException": router.ErrRetry, "InternalServerErrorException": router.ErrRetry, "ServiceUnavailableException": router.ErrRetry,
		"ConflictException": router.ErrRetry, "NotFoundException": router.ErrRetry,
		"ForbiddenException": router.ErrForbidden, "AccessDeniedException": router.ErrForbidden,
		"LimitExceededException": router.ErrUnsupported, "BadRequestException": router.ErrRejected,
	} {
		t.Run(code, func(t *testing.T) {
			w := newWorld(t)
			w.failAll("UpdateRoute", code)
			_, err := w.try(editing(), with(share("v2", 10)))
			wantError(t, err, kind, "VirtualRouter shop/web: all")
			if cause := smithy.APIError(nil); !errors.As(err, &cause) || cause.ErrorCode() != code {
				t.Errorf("the cause of %v is lost", err)
			}
			w.sends(get("/"), "v1=100")
		})
	}
}

func TestClientsOwnRetriesAbsorbThrottlingAndLostReplies(t *testing.T) {
	w := emptyWorld(t)
	n := 0
	w.Intercept(func(appmeshtest.Call) appmeshtest.Fault {
		n++
		return []appmeshtest.Fault{{}, {Code: "TooManyRequestsException"}, {Code: "InternalServerErrorException", Applied: true}}[n%3]
	})
	config := generating("web", "v1", "v2")
	config.OwnMesh = true
	// The last step repeats the first, and must not pass for a replay of it.
	for _, percent := range []float64{10, 20, 10} {
		equal(t, len(w.apply(config, with(share("v2", percent))).Drift), 0)
	}
	w.sends(get("/"), "v1=90 v2=10")
	w.finalize(config)
	equal(t, len(w.Dump()), 0)
}

func TestUsedUpQuotaLeavesTrafficAlone(t *testing.T) {
	w := newWorld(t)
	w.SetQuota(appmeshtest.RoutesPerRouter, 1)
	want := with(router.Canary{Service: "v2", Percent: 10, Match: []router.Match{version("canary")}})
	_, err := w.try(editing(), want)
	wantError(t, err, router.ErrUnsupported, "quota")
	w.sends(get("/"), "v1=100")
	w.SetQuota(appmeshtest.RoutesPerRouter, 2)
	w.apply(editing(), want)
	w.sends(get("/", "version", "canary"), "v2=100")
}

func TestReadsThatLagBehindACreateAreTriedAgain(t *testing.T) {
	w := emptyWorld(t)
	w.SetReadLag(2)
	config := generating("web", "v1", "v2")
	config.OwnMesh = true
	drive := func(call func(router.Router) (router.Result, error)) {
		for range 10 {
			result, err := call(w.router(config))
			if result.Done {
				return
			}
			if err != nil {
				wantError(t, err, router.ErrRetry)
			}
			w.clock.now = w.clock.now.Add(result.RequeueAfter)
		}
		t.Fatal("never Done")
	}
	drive(func(r router.Router) (router.Result, error) {
		return r.Apply(t.Context(), with(when("v2", version("canary"))))
	})
	w.sends(get("/", "version", "canary"), "v2=100")
	drive(func(r router.Router) (router.Result, error) { return r.Finalize(t.Context()) })
	equal(t, len(w.Dump()), 0)
}

func TestStatusDeletedCountsAsAbsent(t *testing.T) {
	w := newWorld(t)
	w.SetDeleteLag(1000)
	w.ok(w.client.DeleteVirtualNode(t.Context(), &sdk.DeleteVirtualNodeInput{MeshName: ptr.To(mesh), VirtualNodeName: ptr.To("v2")}))
	equal(t, w.once(editing(), with(share("v2", 10))).Reason, router.ReasonServiceMissing)

	config := generating("cart", "cart-v1")
	for range 2 {
		w.apply(config, only("cart-v1"))
		equal(t, w.where("cart", get("/")), "cart-v1=100")
		w.finalize(config)
		equal(t, len(w.named("cart")), 0)
	}
}

func TestWriteSinceTheFirstReadIsBuiltUpon(t *testing.T) {
	w := newWorld(t)
	w.before("TagResource", func() { w.setCatchAll(timed(9, w.route("all"))) })
	result := w.apply(editing(), with(share("v2", 10)))
	w.sends(get("/"), "v1=90 v2=10")
	if w.route("all").HttpRoute.Timeout == nil || len(result.Drift) > 0 {
		t.Errorf("the user's timeout is lost, or there is drift: %v", result.Drift)
	}
}

func TestWriteInsideTheWindowIsReported(t *testing.T) {
	for name, code := range map[string]string{"alone": "", "when a later call fails": "BadRequestException"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.apply(editing(), with(when("v2", version("canary"))))
			w.before("UpdateRoute", func() {
				w.setCatchAll(timed(9, w.route("all")))
				w.failAll("DeleteRoute", code)
			})
			result, err := w.try(editing(), with(share("v2", 10)))
			if (err != nil) != (code != "") || len(result.Drift) != 1 || !strings.Contains(result.Drift[0].Message, "overwritten") {
				t.Errorf("got %v and drift %v, want the overwrite reported", err, result.Drift)
			}
		})
	}
}

func TestClaimMadeSinceTheFirstReadIsRespected(t *testing.T) {
	w := newWorld(t)
	rival := editing()
	rival.Owner = owner("rival")
	probes := 0
	w.Intercept(func(call appmeshtest.Call) appmeshtest.Fault {
		if call.Operation == "DescribeVirtualNode" {
			if probes++; probes == 1 {
				w.apply(rival, with(share("v3", 30)))
			}
		}
		return appmeshtest.Fault{}
	})
	_, err := w.try(editing(), with(share("v2", 10)))
	wantError(t, err, router.ErrOwned, "rival")
	w.sends(get("/"), "v1=70 v3=30")
}

func TestBrokenRepliesAreErrors(t *testing.T) {
	client := appmeshmock.NewMockClient(gomock.NewController(t))
	r, err := appmesh.New(client, editing())
	if err != nil {
		t.Fatal(err)
	}
	client.EXPECT().DescribeVirtualRouter(gomock.Any(), gomock.Any()).Return(nil, nil)
	_, err = r.Observe(t.Context())
	wantError(t, err, router.ErrRetry, "describes no resource")

	client.EXPECT().DescribeVirtualRouter(gomock.Any(), gomock.Any()).Return(nil, &types.NotFoundException{})
	client.EXPECT().DescribeMesh(gomock.Any(), gomock.Any()).Return(nil, &types.NotFoundException{})
	// Finalize searches again after a failure, to hand back what it can.
	client.EXPECT().ListVirtualNodes(gomock.Any(), gomock.Any()).Return(&sdk.ListVirtualNodesOutput{NextToken: ptr.To("again")}, nil).MinTimes(2).MaxTimes(6)
	_, err = r.Finalize(t.Context())
	wantError(t, err, router.ErrRetry, "same page token")
}
