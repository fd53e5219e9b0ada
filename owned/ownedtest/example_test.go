package ownedtest_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trafficshift/trafficshift/owned/ownedtest"
)

func Example() {
	settings := func(level string) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings"}, Data: map[string]string{"level": level}}
	}
	var set ownedtest.Set
	ctx := context.Background()
	_, _ = set.Apply(ctx, settings("info"))
	changed, _ := set.Apply(ctx, settings("debug"))
	same, _ := set.Apply(ctx, settings("debug"))
	gone, _ := set.Finalize(ctx)
	fmt.Print(changed.String() + same.String() + gone.String())
	// Output:
	// update ConfigMap settings
	//   - /data/level: "info"
	//   + /data/level: "debug"
	// no changes
	// delete ConfigMap settings
}
