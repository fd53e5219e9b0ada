package router_test

import (
	"errors"
	"testing"

	"github.com/trafficshift/trafficshift/router"
)

func TestACookiesAttributesStayText(t *testing.T) {
	for sticky, field := range map[router.Sticky]string{
		{Cookie: "a", Secure: true, SameSite: "None", Domain: ".shop.example", Path: "/a/b-c"}: "",
		{Cookie: "__Host-a", SameSite: "None", Path: "/"}:                                      "",
		{Cookie: "a", SameSite: "None"}:                                                        "Sticky.SameSite",
		{Cookie: "a", SameSite: "Lax; Secure"}:                                                 "Sticky.SameSite",
		{Cookie: "a", Domain: "a.example; Path=/"}:                                             "Sticky.Domain",
		{Cookie: "a", Domain: "a..example"}:                                                    "Sticky.Domain",
		{Cookie: "a", Path: "/a;b"}:                                                            "Sticky.Path",
		{Cookie: "a", Path: "/%REQ%/a"}:                                                        "Sticky.Path",
		{Cookie: "a", Path: "/$host/a"}:                                                        "Sticky.Path",
		{Cookie: "a", Path: "a"}:                                                               "Sticky.Path",
		{Cookie: "__Host-a", Domain: "shop.example"}:                                           "Sticky.Cookie",
	} {
		got := ""
		if failure := new(router.Error); errors.As(router.Traffic{Stable: router.Backend{Service: "web"}, Sticky: &sticky}.Validate(), &failure) {
			got = failure.Field
		}
		if got != field {
			t.Errorf("%+v is refused for the field %q, want %q", sticky, got, field)
		}
	}
}
