package testbed

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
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

// UpgradeCRDs replaces the CRDs with those that the module requires.
func (cp *ControlPlane) UpgradeCRDs(ctx context.Context) error {
	found := paths{}
	if err := locateCRDs(ctx, found); err != nil {
		return err
	}
	return cp.installCRDs(found, options{})
}

func (cp *ControlPlane) installCRDs(found paths, o options) error {
	builtIn, err := readCRDs(found["istio-crds"], found["gateway-crds"])
	if err != nil {
		return err
	}
	extra, err := readCRDs(o.crds...)
	if err != nil {
		return err
	}
	builtIn = slices.DeleteFunc(builtIn, func(c *crd) bool {
		return c.Spec.Group != "networking.istio.io" && c.Spec.Group != "gateway.networking.k8s.io"
	})
	builtIn = append(o.older.of(builtIn), rolloutCRD())
	for _, kind := range o.standIns {
		extra = append(extra, kind.crd())
	}
	if o.traefik {
		builtIn = append(builtIn, traefikCRDs()...)
	}
	builtIn = slices.DeleteFunc(builtIn, func(c *crd) bool {
		return slices.ContainsFunc(extra, func(e *crd) bool { return e.Name == c.Name })
	})
	return cp.install(append(builtIn, extra...))
}

func (cp *ControlPlane) install(crds []*crd) error {
	_, err := envtest.InstallCRDs(cp.Config, envtest.CRDInstallOptions{CRDs: crds, MaxTime: time.Minute})
	return err
}

func readCRDs(files ...string) ([]*crd, error) {
	options := envtest.CRDInstallOptions{Paths: files, ErrorIfPathMissing: true}
	err := envtest.ReadCRDFiles(&options)
	return options.CRDs, err
}
