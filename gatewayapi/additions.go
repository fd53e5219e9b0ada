package gatewayapi

import (
	"context"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/internal/attachment"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router/driver"
)

// checkAdditions looks for EnvoyFilters, unless the routes are known to be served by others than Istio.
func (d *dialect) checkAdditions(ctx context.Context, view *kube.View, additions driver.Additions[kube.Tree]) error {
	var controllers []string
	for _, object := range d.objects {
		live, _ := view.Get(ctx, object.Ref) // One that cannot be read is reported by the engine.
		controllers = append(controllers, d.controllersOf(live)...)
	}
	onIstio := slices.Contains(controllers, istioController)
	if len(controllers) > 0 && !onIstio {
		return nil
	}
	return attachment.CheckEnvoyFilters(ctx, view, additions, d.Namespace, d.Settings.IgnorePolicies,
		func(copied driver.CopiedRoute[kube.Tree]) (attachment.EnvoyRoute, bool) {
			// Istio names a rule without a name after its place, and a copy changes the places of the rules after it.
			byPlace := copied.Object.Ref.Namespace + "." + copied.Object.Ref.Name + "."
			hasName := func(name string) bool { return name == copied.Source.Name || strings.HasPrefix(name, byPlace) }
			return attachment.EnvoyRoute{HasName: hasName}, onIstio || copied.Source.Name != ""
		})
}
