package ctrlkit

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trafficshift/trafficshift/kube"
)

func TestWhichCachesCoverTheCluster(t *testing.T) {
	ours := labels.SelectorFromSet(labels.Set{"team": "shop"})
	only := func(object client.Object, own cache.ByObject) cache.Cache {
		return describedCache{options: cache.Options{ByObject: map[client.Object]cache.ByObject{object: own}}}
	}
	for name, c := range map[string]struct {
		cache  cache.Cache
		covers bool
	}{
		"the default":           {describedCache{}, true},
		"of unknown make":       {nil, false},
		"of one namespace":      {describedCache{options: cache.Options{DefaultNamespaces: map[string]cache.Config{"shop": {}}}}, false},
		"by label":              {describedCache{options: cache.Options{DefaultLabelSelector: ours}}, false},
		"of some Services":      {only(&corev1.Service{}, cache.ByObject{Label: ours}), false},
		"of some Secrets":       {only(&corev1.Secret{}, cache.ByObject{Label: ours}), true},
		"with Pods cut to size": {only(&corev1.Pod{}, cache.ByObject{Transform: cache.TransformStripManagedFields()}), true},
	} {
		if got := coversCluster(c.cache, scheme.Scheme, kube.WorkloadKinds()); got != c.covers {
			t.Errorf("a cache %s covers it: %v", name, got)
		}
	}
}
