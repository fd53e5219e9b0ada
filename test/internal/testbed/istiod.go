package testbed

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Istiod is a running Istio control plane.
type Istiod struct {
	// XDSAddress is where proxyless gRPC clients get their configuration, in cleartext.
	XDSAddress string

	cp      *ControlPlane
	process *process
}

// webhookName is not istiod's own, so istiod leaves the configuration alone.
const webhookName = "testbed-istiod"

const istiodWebhook = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: ` + webhookName + `}
webhooks:
- name: validation.istio.io
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  clientConfig: {url: "https://localhost:%d/validate", caBundle: %s}
  rules:
  - {operations: [CREATE, UPDATE], apiGroups: [networking.istio.io], apiVersions: ["*"], resources: ["*"]}
`

// StartIstiod starts istiod and registers its validating webhook. It returns once
// the API server has been seen to admit a good VirtualService and to refuse a bad
// one on istiod's word. Run one at a time on a control plane.
func StartIstiod(ctx context.Context, cp *ControlPlane) (*Istiod, error) {
	found, err := fetch(ctx, NeedIstiod)
	if err != nil {
		return nil, err
	}
	ports, err := freePorts(3)
	if err != nil {
		return nil, err
	}
	if err := cp.ensureNamespace(ctx, "istio-system"); err != nil {
		return nil, err
	}
	i := &Istiod{XDSAddress: loopback(ports[0]), cp: cp}
	if i.process, err = cp.launch(found["istiod"],
		[]string{"POD_NAMESPACE=istio-system", "ISTIOD_CUSTOM_HOST=localhost", "CLOUD_PLATFORM=none", "REVISION=default"},
		"discovery", "--kubeconfig="+cp.Kubeconfig,
		"--grpcAddr="+i.XDSAddress, "--httpAddr="+loopback(ports[1]), "--httpsAddr="+loopback(ports[2]),
		"--secureGRPCAddr=", "--monitoringAddr=", "--ctrlz_port=0",
	); err != nil {
		return nil, err
	}
	if err := i.process.await(ctx, func(ctx context.Context) error { return i.registerWebhook(ctx, ports[2]) }); err != nil {
		return nil, err
	}
	if err := i.process.await(ctx, i.proveWebhook); err != nil {
		return nil, errors.Join(err, i.Stop())
	}
	return i, nil
}

func (i *Istiod) registerWebhook(ctx context.Context, port int) error {
	var secret corev1.Secret
	if err := i.cp.Client.Get(ctx, client.ObjectKey{Namespace: "istio-system", Name: "istio-ca-secret"}, &secret); err != nil {
		return err
	}
	return i.cp.Apply(ctx, fmt.Sprintf(istiodWebhook, port, base64.StdEncoding.EncodeToString(secret.Data["ca-cert.pem"])))
}

// proveWebhook uses weights of 0 and 0, which the CRD's schema lets through.
func (i *Istiod) proveWebhook(ctx context.Context) error {
	probe := func(weight int64) error {
		entry := map[string]any{"destination": map[string]any{"host": "probe"}, "weight": weight}
		return i.Admit(ctx, map[string]any{
			"apiVersion": "networking.istio.io/v1",
			"kind":       "VirtualService",
			"metadata":   map[string]any{"namespace": "istio-system", "name": "probe"},
			"spec":       map[string]any{"hosts": []any{"probe"}, "http": []any{map[string]any{"route": []any{entry, entry}}}},
		})
	}
	if err := probe(0); err == nil || !strings.Contains(err.Error(), "denied the request") {
		return errors.Join(errors.New("istiod has not refused weights that add up to 0"), err)
	}
	return probe(50)
}

// Admit dry-runs the creation or replacement of an object, through the CRD's
// schema and istiod's webhook, and returns the refusal if there is one. Only the
// object's namespace is really created.
func (i *Istiod) Admit(ctx context.Context, object map[string]any) error {
	// A round trip, unlike DeepCopy, accepts any Go type that is JSON.
	data, err := (&unstructured.Unstructured{Object: object}).MarshalJSON()
	if err != nil {
		return err
	}
	var copied unstructured.Unstructured
	if err := copied.UnmarshalJSON(data); err != nil {
		return err
	}
	copied.SetUID("") // it may have been read from another cluster
	return i.cp.put(ctx, &copied, metav1.DryRunAll)
}

// Stop unregisters the webhook and ends istiod. Call it before the control plane's
// Stop, or not at all.
func (i *Istiod) Stop() error {
	webhook := &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: webhookName}}
	return errors.Join(client.IgnoreNotFound(i.cp.Client.Delete(context.Background(), webhook)), i.process.stop())
}
