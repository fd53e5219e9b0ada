package nginx_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router"
)

// copiedAnnotations are ingress-nginx's, but for the canary's own, stream-snippet and ssl-passthrough.
const copiedAnnotations = `
affinity affinity-canary-behavior affinity-mode allowlist-source-range app-root auth-always-set-cookie auth-cache-duration auth-cache-key auth-keepalive
auth-keepalive-requests auth-keepalive-share-vars auth-keepalive-timeout auth-method auth-proxy-set-headers auth-realm auth-request-redirect
auth-response-headers auth-secret auth-secret-type auth-signin auth-signin-redirect-param auth-snippet auth-tls-error-page auth-tls-match-cn
auth-tls-pass-certificate-to-upstream auth-tls-secret auth-tls-verify-client auth-tls-verify-depth auth-type auth-url backend-protocol
client-body-buffer-size configuration-snippet connection-proxy-header cors-allow-credentials cors-allow-headers cors-allow-methods cors-allow-origin
cors-expose-headers cors-max-age custom-headers custom-http-errors default-backend denylist-source-range disable-proxy-intercept-errors enable-access-log
enable-cors enable-custom-http-errors enable-global-auth enable-modsecurity enable-opentelemetry enable-owasp-core-rules enable-rewrite-log fastcgi-index
fastcgi-params-configmap force-ssl-redirect from-to-www-redirect http2-push-preload limit-allowlist limit-burst-multiplier limit-connections limit-rate
limit-rate-after limit-rpm limit-rps limit-whitelist load-balance mirror-host mirror-request-body mirror-target modsecurity-snippet modsecurity-transaction-id
opentelemetry-operation-name opentelemetry-trust-incoming-span permanent-redirect permanent-redirect-code preserve-trailing-slash proxy-body-size
proxy-buffer-size proxy-buffering proxy-buffers-number proxy-busy-buffers-size proxy-connect-timeout proxy-cookie-domain proxy-cookie-path proxy-http-version
proxy-max-temp-file-size proxy-next-upstream proxy-next-upstream-timeout proxy-next-upstream-tries proxy-read-timeout proxy-redirect-from proxy-redirect-to
proxy-request-buffering proxy-send-timeout proxy-ssl-ciphers proxy-ssl-name proxy-ssl-protocols proxy-ssl-secret proxy-ssl-server-name proxy-ssl-verify
proxy-ssl-verify-depth relative-redirects rewrite-target satisfy server-alias server-snippet service-upstream session-cookie-change-on-failure
session-cookie-conditional-samesite-none session-cookie-domain session-cookie-expires session-cookie-max-age session-cookie-name session-cookie-path
session-cookie-samesite session-cookie-secure ssl-ciphers ssl-prefer-server-ciphers ssl-redirect temporal-redirect temporal-redirect-code upstream-hash-by
upstream-hash-by-subset upstream-hash-by-subset-size upstream-vhost use-port-in-redirects use-regex whitelist-source-range x-forwarded-prefix`

func annotated(t *testing.T, annotations ...string) scenario.IngressWorld {
	return scenario.Behind(t, scenario.Nginx(), scenario.Ingress("web", nginxKey+strings.Join(annotations, ", "+nginxKey), "a/=web"))
}

func TestEachAnnotationIsCopiedOrLeftOut(t *testing.T) {
	leftOut := []string{"stream-snippet", "canary-by-cookie", "canary-by-header", "canary-by-header-value", "canary-by-header-pattern"}
	names := slices.Concat(strings.Fields(copiedAnnotations), []string{"unheard-of"}, leftOut)
	var annotations []string
	for _, name := range names {
		annotations = append(annotations, name+": set")
	}
	w := annotated(t, annotations...)
	w.Shift(w.RouterFor(), scenario.Hosts(10))
	has := jsontree.Strings(canaryIngresses(w)[0], "metadata", "annotations")
	for _, name := range names {
		if isCopied := has[nginxKey+name] == "set"; isCopied == slices.Contains(leftOut, name) {
			t.Errorf("%s is copied: %v", name, isCopied)
		}
	}
	w.Restores(w.RouterFor(), w.Before)
}

func TestAnnotationsUnderWhichNothingWouldShiftAreRefused(t *testing.T) {
	const viaService = "service-upstream: 'true'"
	for word, annotations := range map[string][]string{
		"ssl-passthrough": {"ssl-passthrough: 'true'"},
		"upstream-vhost":  {viaService, "upstream-vhost: web.shop.svc.cluster.local"},
		"in the mesh":     {viaService, "upstream-vhost: '$service_name.$namespace.svc.cluster.local:80'"},
	} {
		w := annotated(t, annotations...)
		w.Refuses(w.RouterFor(), scenario.Hosts(50), router.ErrUnsupported, word)
	}
	for _, annotations := range [][]string{{"ssl-passthrough: 'false'"}, {viaService}, {viaService, "upstream-vhost: shop.example"}, {"upstream-vhost: web"}} {
		w := annotated(t, annotations...)
		w.Shift(w.RouterFor(), scenario.Hosts(50))
		w.Sends("a/", "web-canary=50 web=50")
	}
}
