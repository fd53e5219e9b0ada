package nginx

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router/driver"
)

// To any other controller, a canary Ingress is a plain duplicate of its source, and may get all the requests.

const ingressNginxController = "k8s.io/ingress-nginx"

func classKind() kube.Kind {
	return kube.Kind{GroupVersionKind: schema.GroupVersionKind{Group: "networking.k8s.io", Version: "v1", Kind: "IngressClass"}, Resource: "ingressclasses"}
}

const classAnnotation = "kubernetes.io/ingress.class"

func classOf(ingress kube.Tree) string {
	return cmp.Or(jsontree.String(ingress, "spec", "ingressClassName"), jsontree.String(ingress, "metadata", "annotations", classAnnotation))
}

// controllerOf returns the name of the controller that serves an Ingress, or "" if no class says.
func (d dialect) controllerOf(ctx context.Context, view kube.View, ingress kube.Tree) (controller string, _ error) {
	if d.Controller != FromClass {
		return [...]string{IngressNginx: "ingress-nginx", Traefik: "Traefik"}[d.Controller], nil
	}
	classes, err := view.Lookup(ctx, diff.Ref{Kind: classKind().Kind})
	name := classOf(ingress)
	for _, class := range classes {
		isDefault := jsontree.String(class.Body, "metadata", "annotations", "ingressclass.kubernetes.io/is-default-class") == "true"
		// Each controller whose class is a default takes an Ingress that names none.
		if serves := class.Ref.Name == name || name == "" && isDefault; serves && (controller == "" || controller == ingressNginxController) {
			controller = jsontree.String(class.Body, "spec", "controller")
		}
	}
	// The annotation needs no class, and ingress-nginx goes by this value unless it is told otherwise.
	if err == nil && controller == "" && jsontree.String(ingress, "metadata", "annotations", classAnnotation) == "nginx" {
		controller = ingressNginxController
	}
	return controller, err
}

func (d dialect) Recognise(ctx context.Context, view kube.View, ingress *kube.Object) (driver.Proxy, error) {
	proxy := d.Proxy()
	// A failure is met again by checkController, and only where it matters.
	controller, _ := d.controllerOf(ctx, view, ingress.Body)
	proxy.Name = cmp.Or(controller, "an unknown controller")
	return proxy, nil
}

// checkController refuses an Ingress whose controller is not known to read the canary annotations.
func (d dialect) checkController(ctx context.Context, view kube.View, ingress *kube.Object) error {
	controller, err := d.controllerOf(ctx, view, ingress.Body)
	const override = "if ingress-nginx or Traefik's provider for its annotations serves it, set Config.Controller"
	switch name := classOf(ingress.Body); {
	case err != nil || d.Controller != FromClass || controller == ingressNginxController:
		return err
	case controller == "" && name == "":
		return unsupported(ingress.Ref, "", "it names no class, and no IngressClass is the default; %s", override)
	case controller == "":
		return unsupported(ingress.Ref, "", "there is no IngressClass %q; %s", name, override)
	}
	return unsupported(ingress.Ref, "", "its controller %s is not known to read the canary annotations; %s", controller, cmp.Or(alternativeOn(controller), override))
}

// alternativeOn says how else to shift traffic behind a controller, or returns "".
func alternativeOn(controller string) string {
	switch controller {
	case "traefik.io/ingress-controller":
		return "use an IngressRoute, with the provider traefik"
	case "istio.io/ingress-controller":
		return "use a VirtualService, with the provider istio"
	case "ingress.k8s.aws/alb", "projectcontour.io/ingress-controller", "ingress-controllers.konghq.com/kong", "cilium.io/ingress-controller":
		return "use an HTTPRoute, with the provider gatewayapi"
	}
	return ""
}
