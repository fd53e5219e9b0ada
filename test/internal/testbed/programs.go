package testbed

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

const (
	testModule        = "github.com/trafficshift/trafficshift/test"
	kubernetesVersion = "1.34.3"
	traefikVersion    = "3.7.1"

	// fetchedEnv carries fetched paths into the namespace, where nothing can be downloaded.
	fetchedEnv = "TRAFFICSHIFT_FETCHED"
)

// Component is something whose files have to be fetched before it can start.
type Component string

// The components.
const (
	NeedControlPlane Component = "control plane"
	NeedTraefik      Component = "traefik"
	NeedIstiod       Component = "istiod"
	NeedContour      Component = "Contour"
	// NeedEnvoyGateway is its translator, egctl.
	NeedEnvoyGateway Component = "Envoy Gateway"
	// NeedArgoPlugin is this repository's plugin, built afresh, with Argo's CRDs and role. NeedArgo is Argo's controller.
	NeedArgoPlugin Component = "Argo plugin"
	NeedArgo       Component = "Argo Rollouts"
)

// paths locates the programs and CRDs of a component, by name.
type paths map[string]string

// Fetch finds, installs or builds components ahead of their first use.
func Fetch(ctx context.Context, components ...Component) error {
	for _, c := range components {
		if _, err := fetch(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

func fetch(ctx context.Context, c Component) (found paths, err error) {
	if encoded := os.Getenv(fetchedEnv); encoded != "" {
		var fetched map[Component]paths
		if err := json.Unmarshal([]byte(encoded), &fetched); err != nil {
			return nil, fmt.Errorf("read $%s: %w", fetchedEnv, err)
		}
		if fetched[c] == nil {
			return nil, fmt.Errorf("%s cannot be fetched inside the namespace: name it in the call to Isolate", c)
		}
		return fetched[c], nil
	}
	switch c {
	case NeedControlPlane:
		if found, err = controlPlanePrograms(ctx); err == nil {
			err = locateCRDs(ctx, found)
		}
	case NeedTraefik:
		if path, missing := exec.LookPath("traefik"); missing == nil {
			return paths{"traefik": path}, nil
		}
		found, err = fromConda(ctx, "traefik-"+traefikVersion, []string{"traefik=" + traefikVersion}, "traefik")
	case NeedIstiod:
		found, err = fromModule(ctx, "istiod", paths{"istiod": "istio.io/istio/pilot/cmd/pilot-discovery"}, "-tags=vtprotobuf,disable_pgv")
	case NeedContour:
		found, err = contourProgram(ctx)
	case NeedEnvoyGateway:
		found, err = fromModule(ctx, "envoygateway", paths{"egctl": "github.com/envoyproxy/gateway/cmd/egctl"})
	case NeedArgoPlugin:
		found, err = argoPlugin(ctx)
	case NeedArgo:
		found, err = fromModule(ctx, "argo", paths{"rollouts-controller": argoModule + "/cmd/rollouts-controller"})
	default:
		return nil, fmt.Errorf("unknown component %q", c)
	}
	if err != nil {
		return nil, fmt.Errorf("fetch %s: %w", c, err)
	}
	return found, nil
}

func controlPlanePrograms(ctx context.Context) (paths, error) {
	names := []string{"etcd", "kube-apiserver", "kube-controller-manager"}
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" {
		// What setup-envtest puts there has no controller manager.
		if found, err := programsIn(dir, names...); err == nil {
			return found, nil
		}
	}
	if _, err := exec.LookPath("micromamba"); err == nil {
		return fromConda(ctx, "kubernetes-"+kubernetesVersion, []string{"kubernetes-server=" + kubernetesVersion, "etcd"}, names...)
	}
	return buildControlPlane(ctx)
}

func buildControlPlane(ctx context.Context) (paths, error) {
	found, err := fromModule(ctx, "etcd", paths{"etcd": "go.etcd.io/etcd/server/v3"})
	if err != nil {
		return nil, err
	}
	source, err := toolDir(ctx, "kubernetes")
	if err != nil {
		return nil, err
	}
	version, err := run(ctx, source, "go", "list", "-m", "-f", "{{.Version}}", "k8s.io/kubernetes")
	if err != nil {
		return nil, err
	}
	// Without the stamp, the API server would call itself v0.0.0.
	built, err := fromModule(ctx, "kubernetes", paths{
		"kube-apiserver":          "k8s.io/kubernetes/cmd/kube-apiserver",
		"kube-controller-manager": "k8s.io/kubernetes/cmd/kube-controller-manager",
	}, "-ldflags=-X k8s.io/component-base/version.gitVersion="+version)
	maps.Copy(found, built)
	return found, err
}

func programsIn(dir string, names ...string) (paths, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	found := paths{}
	for _, name := range names {
		if found[name], err = exec.LookPath(filepath.Join(dir, name)); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func fromConda(ctx context.Context, key string, packages []string, programs ...string) (paths, error) {
	dir, err := cached(ctx, "conda-"+key, func(dir string) error {
		args := []string{"create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}
		_, err := run(ctx, "", "micromamba", append(args, packages...)...)
		return err
	})
	if err != nil {
		return nil, err
	}
	return programsIn(filepath.Join(dir, "bin"), programs...)
}

// fromModule builds packages, keyed by program name, in the module test/tools/<tool>.
func fromModule(ctx context.Context, tool string, packages paths, flags ...string) (paths, error) {
	source, err := toolDir(ctx, tool)
	if err != nil {
		return nil, err
	}
	pins, err := os.ReadFile(filepath.Join(source, "go.mod"))
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(fmt.Append(pins, packages, flags, runtime.GOOS, runtime.GOARCH))
	dir, err := cached(ctx, fmt.Sprintf("%s-%x", tool, sum[:6]), func(dir string) error {
		for name, pkg := range packages {
			args := append([]string{"build", "-o", filepath.Join(dir, name)}, flags...)
			if _, err := run(ctx, source, "go", append(args, pkg)...); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	found := paths{}
	for name := range packages {
		found[name] = filepath.Join(dir, name)
	}
	return found, nil
}

func toolDir(ctx context.Context, tool string) (string, error) {
	root, err := moduleDir(ctx, testModule)
	return filepath.Join(root, "tools", tool), err
}

func moduleDir(ctx context.Context, module string) (string, error) {
	dir, err := run(ctx, "", "go", "list", "-m", "-f", "{{.Dir}}", module)
	if err != nil || dir != "" {
		return dir, err
	}
	// The module is required, but nothing has needed its source yet.
	if _, err := run(ctx, "", "go", "mod", "download", module); err != nil {
		return "", err
	}
	return run(ctx, "", "go", "list", "-m", "-f", "{{.Dir}}", module)
}

// run runs a build tool to its end and returns what it printed.
func run(ctx context.Context, dir, name string, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &stdout, &stderr
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s", name, strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(stdout.String()), nil
}
