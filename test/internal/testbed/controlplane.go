package testbed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

// ControlPlane is etcd, an API server with RBAC, and a controller manager that
// runs the garbage collector and the namespace and EndpointSlice controllers.
// Its methods may be called concurrently.
type ControlPlane struct {
	// Config is an administrator's, with no client-side rate limit.
	Config *rest.Config
	// Kubeconfig is the path of a file that holds the same credentials.
	Kubeconfig string
	// Client is an administrator's, for built-in types and unstructured objects.
	Client client.Client

	dir       string
	authority *identity

	mu        sync.Mutex
	processes []*process
}

// Option changes how a control plane starts.
type Option func(*options)

type options struct {
	standIns      []StandIn
	crds          []string
	older         Older
	traefik, argo bool
}

// WithCRDs installs the CRDs in these files or directories too, each in place of
// any default one of the same name.
func WithCRDs(paths ...string) Option {
	return func(o *options) { o.crds = append(o.crds, paths...) }
}

// WithTraefikCRDs installs stand-ins for Traefik's CRDs too, which take any fields. For a stricter run,
// $TRAFFICSHIFT_TRAEFIK_CRDS names a file with the real ones.
func WithTraefikCRDs() Option { return func(o *options) { o.traefik = true } }

// WithStandIns installs the CRDs of some kinds that no controller here acts on.
func WithStandIns(kinds ...StandIn) Option {
	return func(o *options) { o.standIns = append(o.standIns, kinds...) }
}

// WithArgoCRDs installs the CRDs of Argo Rollouts too.
func WithArgoCRDs() Option { return func(o *options) { o.argo = true } }

// WithOlderCRDs makes the CRDs of Istio and Gateway API resemble those of earlier releases.
func WithOlderCRDs(older Older) Option { return func(o *options) { o.older = older } }

// silence runs once, because SetLogger races with itself when control planes start in parallel.
var silence = sync.OnceFunc(func() { ctrllog.SetLogger(logr.Discard()) })

// Start starts a control plane with Istio's networking CRDs, the Gateway API's
// standard CRDs and a namespaced acme.io/v1 Rollout that takes any fields and has
// a status subresource. It returns once the garbage collector is at work.
//
// ctx bounds only the start. The programs run until Stop or, on Linux, until this
// process dies. Start silences controller-runtime unless its logger is already set.
func Start(ctx context.Context, opts ...Option) (*ControlPlane, error) {
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	found, err := fetch(ctx, NeedControlPlane)
	if file := os.Getenv("TRAFFICSHIFT_TRAEFIK_CRDS"); o.traefik && file != "" {
		o.crds = append(o.crds, file)
	}
	if err == nil && o.argo {
		var more paths
		more, err = fetch(ctx, NeedArgoPlugin)
		o.crds = append(o.crds, argoCRDs(more)...)
	}
	if err != nil {
		return nil, err
	}
	// envtest logs, and prints a stack trace if nobody has said where to.
	silence()

	cp := &ControlPlane{}
	if cp.dir, err = os.MkdirTemp("", "testbed"); err != nil {
		return nil, err
	}
	if err := cp.start(ctx, found, o); err != nil {
		return nil, errors.Join(err, cp.Stop())
	}
	return cp, nil
}

func (cp *ControlPlane) start(ctx context.Context, found paths, o options) error {
	ports, err := freePorts(3)
	if err != nil {
		return err
	}
	etcdURL, peerURL := "http://"+loopback(ports[0]), "http://"+loopback(ports[1])
	if _, err := cp.launch(found["etcd"], nil,
		"--data-dir=data", "--unsafe-no-fsync",
		"--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL, "--initial-cluster=default="+peerURL,
	); err != nil {
		return err
	}
	if err := cp.startAPIServer(ctx, found["kube-apiserver"], etcdURL, ports[2]); err != nil {
		return err
	}
	// The collector would see CRDs that come after it only 30 seconds later.
	if err := cp.installCRDs(found, o); err != nil {
		return fmt.Errorf("install CRDs: %w", err)
	}
	if err := cp.Apply(ctx, "{apiVersion: v1, kind: Node, metadata: {name: "+nodeName+"}}"); err != nil {
		return err
	}
	if err := cp.Apply(ctx, "{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: nginx}, spec: {controller: k8s.io/ingress-nginx}}"); err != nil {
		return err
	}
	return cp.startControllers(ctx, found["kube-controller-manager"])
}

func (cp *ControlPlane) startAPIServer(ctx context.Context, path, etcdURL string, port int) (err error) {
	if cp.authority, err = newIdentity(nil, "testbed"); err != nil {
		return err
	}
	serving, err := newIdentity(cp.authority, "kube-apiserver")
	if err != nil {
		return err
	}
	ca, cert, key := filepath.Join(cp.dir, "ca.crt"), filepath.Join(cp.dir, "server.crt"), filepath.Join(cp.dir, "server.key")
	if err := errors.Join(
		os.WriteFile(ca, cp.authority.certPEM, 0o600),
		os.WriteFile(cert, serving.certPEM, 0o600),
		os.WriteFile(key, serving.keyPEM, 0o600),
		cp.connect("https://"+loopback(port)),
	); err != nil {
		return err
	}
	p, err := cp.launch(path, nil,
		"--etcd-servers="+etcdURL,
		"--bind-address=127.0.0.1", "--secure-port="+strconv.Itoa(port),
		// Without these two it looks for a default route, which a bare namespace lacks.
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--client-ca-file="+ca, "--tls-cert-file="+cert, "--tls-private-key-file="+key,
		"--service-account-key-file="+cert, "--service-account-signing-key-file="+key,
		"--service-account-issuer="+cp.Config.Host,
		"--service-cluster-ip-range=10.96.0.0/16",
		"--authorization-mode=RBAC",
		"--disable-admission-plugins=ServiceAccount", // no controller makes the default account
	)
	if err != nil {
		return err
	}
	api, err := discovery.NewDiscoveryClientForConfig(cp.Config)
	if err != nil {
		return err
	}
	return p.await(ctx, func(ctx context.Context) error {
		return api.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
}

// connect fills in the exported fields. It sends no request.
func (cp *ControlPlane) connect(host string) (err error) {
	if cp.Config, err = cp.configAt(host, "admin", "system:masters"); err != nil {
		return err
	}
	if cp.Client, err = client.New(cp.Config, client.Options{}); err != nil {
		return err
	}
	cp.Kubeconfig = filepath.Join(cp.dir, "kubeconfig")
	return writeKubeconfig(cp.Config, cp.Kubeconfig)
}

// KubeconfigFor is ConfigFor as the path of a file.
func (cp *ControlPlane) KubeconfigFor(user string) (string, error) {
	config, err := cp.ConfigFor(user)
	if err != nil {
		return "", err
	}
	path := filepath.Join(cp.dir, "kubeconfig-"+strings.ReplaceAll(user, ":", "-"))
	return path, writeKubeconfig(config, path)
}

func writeKubeconfig(config *rest.Config, path string) error {
	const name = "testbed"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {ClientCertificateData: config.CertData, ClientKeyData: config.KeyData}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}

// ConfigFor returns the credentials of a user who may do only what RBAC grants.
func (cp *ControlPlane) ConfigFor(user string, groups ...string) (*rest.Config, error) {
	return cp.configAt(cp.Config.Host, user, groups...)
}

func (cp *ControlPlane) configAt(host, user string, groups ...string) (*rest.Config, error) {
	id, err := newIdentity(cp.authority, user, groups...)
	if err != nil {
		return nil, err
	}
	return &rest.Config{
		Host:            host,
		QPS:             -1,
		TLSClientConfig: rest.TLSClientConfig{CAData: cp.authority.certPEM, CertData: id.certPEM, KeyData: id.keyPEM},
	}, nil
}

func (cp *ControlPlane) startControllers(ctx context.Context, path string) error {
	p, err := cp.launch(path, nil,
		"--kubeconfig="+cp.Kubeconfig,
		"--controllers=garbage-collector-controller,namespace-controller,endpointslice-controller",
		"--leader-elect=false", "--secure-port=0",
		"--kube-api-qps=1000", "--kube-api-burst=2000",
	)
	if err != nil {
		return err
	}
	// A test that something survives the collector proves nothing until it runs.
	orphan := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Namespace: "kube-system", Name: "orphan",
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "acme.io/v1", Kind: "Rollout", Name: "absent", UID: "absent"}},
	}}
	if err := cp.Client.Create(ctx, orphan); err != nil {
		return err
	}
	return p.await(ctx, func(ctx context.Context) error {
		err := cp.Client.Get(ctx, client.ObjectKeyFromObject(orphan), orphan)
		if apierrors.IsNotFound(err) {
			return nil
		}
		return errors.Join(errors.New("an orphan has not been collected"), err)
	})
}

// Stop ends every program, Traefik and istiod included, and removes their files.
// It reports any that had died on their own. Calling it again does nothing.
func (cp *ControlPlane) Stop() error {
	cp.mu.Lock()
	defer cp.mu.Unlock()
	var errs []error
	for _, p := range slices.Backward(cp.processes) {
		errs = append(errs, p.stop())
	}
	cp.processes = nil
	return errors.Join(append(errs, os.RemoveAll(cp.dir))...)
}
