package appmesh_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/internal/ptr"

	sdk "github.com/aws/aws-sdk-go-v2/service/appmesh"

	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

func manyRoutes(n int) routes {
	all := routes{}
	for i := range n {
		name := fmt.Sprintf("route-%02d", i)
		all[name] = prefix("/"+name, to("v1", 100))
	}
	return all
}

func webLabel() string { return ownership.KeyPrefix + owner("web").ClaimID("appmesh") }

func TestRecordOfAFullRouterFitsItsTags(t *testing.T) {
	w := newWorld(t, manyRoutes(50))
	before := w.state()
	w.apply(editing(), with(share("v2", 10)))
	w.apply(editing(), with(share("v2", 20)))
	w.sends(get("/route-49"), "v1=80 v2=20")
	t.Logf("a claim on 50 routes takes %d tags", len(w.tags("shop/virtualRouter/web")))
	w.finalize(editing())
	w.isBackTo(before)
}

func TestRecordThatDoesNotFitIsRefusedBeforeAnyWrite(t *testing.T) {
	w := newWorld(t)
	for i := range 48 {
		w.tagWeb(fmt.Sprint("user-", i), "x")
	}
	config := editing()
	config.VirtualNodes = generatedNodes("v4")
	w.refuses(config, with(share("v4", 10)), router.ErrUnsupported, "does not fit", "48")
}

func TestRecordStaysReadableWhenItsOldTailIsLeftBehind(t *testing.T) {
	w := newWorld(t, manyRoutes(12))
	before := w.state()
	w.apply(editing(), with(share("v2", 10)))
	w.apply(editing("route-00"), with(share("v2", 10)))
	w.failAll("UntagResource", "InternalServerErrorException")
	_, err := w.try(editing("route-00"), with(share("v2", 20)))
	wantError(t, err, router.ErrRetry, "UntagResource")
	w.Intercept(nil)
	w.apply(editing("route-00"), with(share("v2", 20)))
	w.sends(get("/route-00"), "v1=80 v2=20")
	w.finalize(editing())
	w.isBackTo(before)
}

func TestClaimIsNeverThereTwiceWhenItsIDChanges(t *testing.T) {
	w := newWorld(t)
	config := editing()
	config.Owner.Installation = ""
	w.apply(config, with(share("v2", 10)))
	w.failAll("UntagResource", "InternalServerErrorException")
	_, err := w.try(editing(), with(share("v2", 20)))
	wantError(t, err, router.ErrRetry)
	w.Intercept(nil)
	w.apply(editing(), with(share("v2", 20)))
	w.finalize(editing())
	w.sends(get("/"), "v1=100")

	next := editing()
	next.Owner = owner("next")
	w.apply(next, with(share("v3", 5)))
}

func TestDamagedRecordIsRefusedAndHasAWayOut(t *testing.T) {
	for name, damage := range map[string]func(first string) string{
		"not a record":    func(string) string { return "hello" },
		"a huge count":    func(first string) string { return "99999" + first[1:99] },
		"a low count":     func(first string) string { return "1" + first[1:] },
		"edited contents": func(first string) string { return first[:100] + strings.ToUpper(first[100:]) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			before := w.state()
			w.apply(editing(), with(share("v2", 10)))
			first := webLabel() + ".0"
			w.tagWeb(first, damage(w.tags("shop/virtualRouter/web")[first]))
			w.refuses(editing(), with(share("v2", 20)), router.ErrRecord, webLabel())

			w.ok(w.client.UntagResource(t.Context(), &sdk.UntagResourceInput{ResourceArn: ptr.To(webARN), TagKeys: []string{first}}))
			equal(t, len(w.apply(editing(), with(share("v2", 20))).Drift), 1)
			w.sends(get("/"), "v1=80 v2=20")
			w.finalize(editing())
			w.isBackTo(before)
		})
	}
}

func TestLongestNamesAndAnyTextFitInTags(t *testing.T) {
	w := emptyWorld(t)
	node := strings.Repeat("n", 255)
	config := generating("web", "v1", node)
	config.Owner.Name = strings.Repeat("o", 253)
	w.apply(config, with(when(node, version(`{"é", [*]}`))))
	w.sends(get("/", "version", `{"é", [*]}`), node+"=100")
}
