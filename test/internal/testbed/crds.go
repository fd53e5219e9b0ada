package testbed

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

type crd = apiextensionsv1.CustomResourceDefinition

func locateCRDs(ctx context.Context, found paths) error {
	istio, err := moduleDir(ctx, "istio.io/api")
	if err != nil {
		return err
	}
	gateway, err := moduleDir(ctx, "sigs.k8s.io/gateway-api")
	if err != nil {
		return err
	}
	found["istio-crds"] = filepath.Join(istio, "kubernetes", "customresourcedefinitions.gen.yaml")
	found["gateway-crds"] = filepath.Join(gateway, "config", "crd", "standard")
	return nil
}

// Releases names the modules to take CRDs from.
type Releases struct {
	// Istio and GatewayAPI are versions, such as "v1.20.0". Channel is "standard" or "experimental".
	Istio, GatewayAPI, Channel string
}

func (r Releases) locate(ctx context.Context, found paths) error {
	istio, err := downloadedDir(ctx, "istio.io/api@"+r.Istio)
	if err != nil {
		return err
	}
	gateway, err := downloadedDir(ctx, "sigs.k8s.io/gateway-api@"+r.GatewayAPI)
	found["istio-crds"] = filepath.Join(istio, "kubernetes", "customresourcedefinitions.gen.yaml")
	found["gateway-crds"] = filepath.Join(gateway, "config", "crd", r.Channel)
	return err
}

// downloadedDir fetches a version of a module that this one does not require.
func downloadedDir(ctx context.Context, moduleAtVersion string) (string, error) {
	out, err := run(ctx, os.TempDir(), "go", "mod", "download", "-json", moduleAtVersion)
	if err != nil {
		return "", err
	}
	var module struct{ Dir string }
	err = json.Unmarshal([]byte(out), &module)
	return module.Dir, err
}

// UpgradeCRDs replaces the CRDs with those that the module requires.
func (cp *ControlPlane) UpgradeCRDs(ctx context.Context) error {
	found := paths{}
	if err := locateCRDs(ctx, found); err != nil {
		return err
	}
	return cp.installCRDs(found, nil)
}

func (cp *ControlPlane) installCRDs(found paths, extraPaths []string) error {
	builtIn, err := readCRDs(found["istio-crds"], found["gateway-crds"])
	if err != nil {
		return err
	}
	extra, err := readCRDs(extraPaths...)
	if err != nil {
		return err
	}
	builtIn = slices.DeleteFunc(builtIn, func(c *crd) bool {
		return c.Spec.Group != "networking.istio.io" && c.Spec.Group != "gateway.networking.k8s.io"
	})
	builtIn = slices.DeleteFunc(append(builtIn, rolloutCRD()), func(c *crd) bool {
		return slices.ContainsFunc(extra, func(e *crd) bool { return e.Name == c.Name })
	})
	_, err = envtest.InstallCRDs(cp.Config, envtest.CRDInstallOptions{CRDs: append(builtIn, extra...), MaxTime: time.Minute})
	return err
}

func readCRDs(files ...string) ([]*crd, error) {
	options := envtest.CRDInstallOptions{Paths: files, ErrorIfPathMissing: true}
	err := envtest.ReadCRDFiles(&options)
	return options.CRDs, err
}

// rolloutCRD is a kind to own things with. The collector only acts on owners
// whose kind is installed.
func rolloutCRD() *crd {
	return &crd{
		ObjectMeta: metav1.ObjectMeta{Name: "rollouts.acme.io"},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: "acme.io",
			Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: "Rollout", Plural: "rollouts"},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: "v1", Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{
					OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)},
				},
				Subresources: &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}},
			}},
		},
	}
}
