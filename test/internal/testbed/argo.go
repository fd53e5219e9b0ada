package testbed

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const (
	argoModule = "github.com/argoproj/argo-rollouts"
	// ArgoUser is the ServiceAccount of Argo's own manifests.
	ArgoUser = "system:serviceaccount:argo-rollouts:argo-rollouts"

	argoBinding = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: argo-rollouts}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: argo-rollouts}
subjects: [{kind: ServiceAccount, namespace: argo-rollouts, name: argo-rollouts}]
`
	argoConfig = `
apiVersion: v1
kind: ConfigMap
metadata: {namespace: argo-rollouts, name: argo-rollouts-config}
data:
  trafficRouterPlugins: '[{name: trafficshift/router, location: "file://%s"}]'
`
)

// argoPlugin builds the plugin in its own module, as its users do. The build cache makes that quick.
func argoPlugin(ctx context.Context) (paths, error) {
	root, err := moduleDir(ctx, testModule)
	if err != nil {
		return nil, err
	}
	source := filepath.Join(root, "..", "plugins", "argo")
	sum := sha256.Sum256([]byte(source)) // Each checkout has its own.
	dir, err := cached(ctx, fmt.Sprintf("argo-plugin-%x", sum[:6]), func(dir string) error { return os.MkdirAll(dir, 0o755) })
	if err != nil {
		return nil, err
	}
	found := paths{"plugin": filepath.Join(dir, "trafficshift-argo"), "rbac": filepath.Join(source, "rbac.yaml")}
	if released := os.Getenv("TRAFFICSHIFT_ARGO_PLUGIN"); released != "" {
		found["plugin"] = released
	} else if _, err := run(ctx, source, "go", "build", "-o", found["plugin"], "."); err != nil {
		return nil, err
	}
	found["argo"], err = run(ctx, source, "go", "list", "-m", "-f", "{{.Dir}}", argoModule)
	return found, err
}

func argoCRDs(found paths) (files []string) {
	for _, kind := range []string{"rollout", "experiment", "analysis-run", "analysis-template", "cluster-analysis-template"} {
		files = append(files, filepath.Join(found["argo"], "manifests", "crds", kind+"-crd.yaml"))
	}
	return files
}

// ArgoPlugin is the plugin's program, and the credentials to run it with.
type ArgoPlugin struct {
	Path string
	// Kubeconfig is ArgoUser's.
	Kubeconfig string
}

// InstallArgoPlugin gives ArgoUser the role that Argo ships and the one that the plugin does, and no other right.
func InstallArgoPlugin(ctx context.Context, cp *ControlPlane) (p ArgoPlugin, _ error) {
	found, err := fetch(ctx, NeedArgoPlugin)
	if err != nil {
		return p, err
	}
	for _, file := range []string{filepath.Join(found["argo"], "manifests", "role", "argo-rollouts-clusterrole.yaml"), found["rbac"]} {
		manifests, err := os.ReadFile(file)
		if err == nil {
			err = cp.Apply(ctx, string(manifests))
		}
		if err != nil {
			return p, err
		}
	}
	p.Path = found["plugin"]
	p.Kubeconfig, err = cp.KubeconfigFor(ArgoUser)
	return p, errors.Join(err, cp.Apply(ctx, argoBinding))
}

// Argo is a running Argo Rollouts controller, which has the plugin.
type Argo struct{ process *process }

// StartArgo starts the controller as ArgoUser, and a ReplicaSet controller. Something else must play the kubelet.
// Argo listens on every interface, so it starts only under [Isolate].
func StartArgo(ctx context.Context, cp *ControlPlane) (*Argo, error) {
	if os.Getenv(fetchedEnv) == "" {
		return nil, errors.New("the Argo controller may run only under Isolate")
	}
	plugin, err := InstallArgoPlugin(ctx, cp)
	if err != nil {
		return nil, err
	}
	argo, err := fetch(ctx, NeedArgo)
	if err != nil {
		return nil, err
	}
	kubernetes, err := fetch(ctx, NeedControlPlane)
	if err != nil {
		return nil, err
	}
	if err := cp.Apply(ctx, fmt.Sprintf(argoConfig, plugin.Path)); err != nil {
		return nil, err
	}
	if _, err := cp.launch(kubernetes["kube-controller-manager"], nil,
		"--kubeconfig="+cp.Kubeconfig, "--controllers=replicaset-controller", "--leader-elect=false", "--secure-port=0",
	); err != nil {
		return nil, err
	}
	a := &Argo{}
	env := []string{"POD_NAMESPACE=argo-rollouts", "AWS_EC2_METADATA_DISABLED=true", "KUBECONFIG=" + plugin.Kubeconfig}
	// Its default port for health checks is the backends'.
	if a.process, err = cp.launch(argo["rollouts-controller"], env, "--kubeconfig="+plugin.Kubeconfig, "--leader-elect=false", "--healthzPort=8091"); err != nil {
		return nil, err
	}
	return a, a.process.await(ctx, func(context.Context) error {
		if !strings.Contains(a.Log(), "Started rollout workers") {
			return errors.New("its workers have not started")
		}
		return nil
	})
}

// Log returns what the controller and its plugin have logged.
func (a *Argo) Log() string {
	data, _ := os.ReadFile(a.process.log)
	return string(data)
}

// KillPlugin kills the controller's child, and fails if it has none.
func (a *Argo) KillPlugin() error {
	lists, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", a.process.cmd.Process.Pid))
	for _, list := range lists {
		var pid int
		if data, _ := os.ReadFile(list); len(data) > 0 { // A thread may have ended since.
			if _, err := fmt.Sscan(string(data), &pid); err != nil {
				return err
			}
			child, err := os.FindProcess(pid)
			if err != nil {
				return err
			}
			return child.Kill()
		}
	}
	return errors.Join(err, errors.New("the plugin is not running"))
}
