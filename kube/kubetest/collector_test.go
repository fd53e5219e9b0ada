package kubetest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/internal/ptr"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func rollout(name, uid string) string {
	return manifest("acme.io/v1", "Rollout", name+", uid: "+uid, "")
}

func reference(apiVersion, kind, name, uid string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, name: %s, uid: %s}", apiVersion, kind, name, uid)
}

func owned(metadata string, references ...string) string {
	return virtual(metadata+", ownerReferences: ["+strings.Join(references, ",")+"]", "")
}

func TestCollectorFollowsOwners(t *testing.T) {
	a, b := reference("acme.io/v1", "Rollout", "a", "ua"), reference("acme.io/v1", "Rollout", "b", "ub")
	c := newCluster(t, strings.Join([]string{
		owned("child, uid: uc", a), owned("grandchild", reference(istio, "VirtualService", "child", "uc")),
		owned("both", a, b), rollout("a", "ua"), rollout("b", "ub"),
	}, "---\n"))
	equal(t, names(c.Objects("VirtualService", "")), []string{"both", "child", "grandchild"})

	c.Delete("Rollout", "shop", "a")
	equal(t, names(c.Objects("VirtualService", "")), []string{"both"})
	holds(t, c.Object("VirtualService", "shop", "both"), "["+b+"]", "metadata", "ownerReferences")

	c.apply(rollout("b", "restored"))
	equal(t, names(c.Objects("", "")), []string{"b"})
}

func TestCollectorTakesWhatHasNoOwner(t *testing.T) {
	c := newCluster(t, rollout("a", "ua"), strings.Replace(rollout("far", "uf"), "shop", "zoo", 1),
		"{apiVersion: acme.io/v1, kind: Fleet, metadata: {name: all, uid: ul}}")
	for name, owner := range map[string]string{
		"present":         reference("acme.io/v1", "Rollout", "a", "ua"),
		"cluster-scoped":  reference("acme.io/v1", "Fleet", "all", "ul"),
		"other-uid":       reference("acme.io/v1", "Rollout", "a", "other"),
		"other-namespace": reference("acme.io/v1", "Rollout", "far", "uf"),
		"other-kind":      reference("acme.io/v1", "Unknown", "a", "ua"),
	} {
		_, err := c.virtual.Create(t.Context(), parse(t, owned(name, owner)), metav1.CreateOptions{})
		must(t, err)
	}
	equal(t, names(c.Objects("VirtualService", "")), []string{"cluster-scoped", "present"})
}

func TestOrphanKeepsDependents(t *testing.T) {
	c := newCluster(t, rollout("a", "ua"), owned("web", reference("acme.io/v1", "Rollout", "a", "ua")))
	must(t, c.resource("acme.io/v1", "rollouts").Namespace("shop").Delete(t.Context(), "a",
		metav1.DeleteOptions{PropagationPolicy: ptr.To(metav1.DeletePropagationOrphan)}))
	equal(t, names(c.Objects("", "")), []string{"web"})
}
