package testbed

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The webhook also gets ConfigMaps, by which Admit learns that it is in effect.
const webhookConfiguration = `
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
- name: testbed.acme.io
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {url: %q, caBundle: %s}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
  rules:
  - {operations: [CREATE, UPDATE], apiGroups: ["*"], apiVersions: ["*"],
     resources: [configmaps, services, ingresses, ingressroutes, httproutes, virtualservices, destinationrules]}
`

// Admit has a mutating webhook change the Services, routes and rules that are written in a namespace. It returns once
// that is in effect. When ctx ends, no more can be written there.
func (cp *ControlPlane) Admit(ctx context.Context, namespace string, mutate func(object map[string]any)) error {
	var inEffect atomic.Bool
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		inEffect.Store(true)
		if err := review(w, r, mutate); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}))
	context.AfterFunc(ctx, server.Close)
	authority := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	if err := cp.Apply(ctx, fmt.Sprintf(webhookConfiguration, namespace, server.URL, authority)); err != nil {
		return err
	}
	return Eventually(ctx, func(ctx context.Context) error {
		err := cp.Client.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "probe"}}, client.DryRunAll)
		if !inEffect.Load() {
			return errors.Join(err, errors.New("the webhook has not been called"))
		}
		return err
	})
}

func review(w http.ResponseWriter, r *http.Request, mutate func(object map[string]any)) error {
	var asked admissionv1.AdmissionReview
	var object map[string]any
	err := json.NewDecoder(r.Body).Decode(&asked)
	if err == nil {
		err = json.Unmarshal(asked.Request.Object.Raw, &object)
	}
	if err != nil {
		return err
	}
	answer := &admissionv1.AdmissionResponse{UID: asked.Request.UID, Allowed: true}
	if object["spec"] != nil {
		mutate(object)
		answer.PatchType = new(admissionv1.PatchTypeJSONPatch)
		answer.Patch, err = json.Marshal([]map[string]any{{"op": "replace", "path": "/metadata", "value": object["metadata"]}, {"op": "replace", "path": "/spec", "value": object["spec"]}})
	}
	w.Header().Set("Content-Type", "application/json")
	return errors.Join(err, json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: asked.TypeMeta, Response: answer}))
}
