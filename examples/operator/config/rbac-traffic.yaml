# What the operator needs in each cluster whose traffic it shifts.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: rollout-operator-traffic}
rules:
  # Readiness.
  - {apiGroups: [""], resources: [services], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  # Who serves a route: the class of its Gateway, and on Istio whether its namespace is ambient.
  - {apiGroups: [gateway.networking.k8s.io], resources: [gateways, gatewayclasses], verbs: [get]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  # On Istio, a backend without pods may still run on machines.
  - {apiGroups: [networking.istio.io], resources: [workloadentries], verbs: [list]}
  # Istio: the user's routes are edited, and subsets may need a rule of their own.
  - {apiGroups: [networking.istio.io], resources: [virtualservices], verbs: [get, list, watch, update]}
  - {apiGroups: [networking.istio.io], resources: [destinationrules], verbs: [get, list, watch, create, update, delete]}
  # Gateway API: the user's routes are edited, and the Service is pinned and cloned.
  - {apiGroups: [gateway.networking.k8s.io], resources: [httproutes], verbs: [get, list, watch, update]}
  - {apiGroups: [""], resources: [services], verbs: [create, update, delete]}
  # A clone is deleted only when no route of any kind leads to it.
  - {apiGroups: [gateway.networking.k8s.io], resources: [grpcroutes, tcproutes, tlsroutes, udproutes], verbs: [list]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [list]}
  # On Istio, a Gateway says whether a neighbour's wildcard host is merged with ours.
  - {apiGroups: [networking.istio.io], resources: [gateways], verbs: [get]}
  # While a Service has a clone or a route has a copy, the policies that those would escape are looked for.
  - apiGroups: [
      gateway.networking.k8s.io, gateway.networking.x-k8s.io, security.istio.io, extensions.istio.io, telemetry.istio.io, gateway.envoyproxy.io,
      gateway.nginx.org, policy.linkerd.io, kuma.io, gateway.kgateway.dev, gateway.solo.io, agentgateway.dev, configuration.konghq.com,
      apisix.apache.org, kuadrant.io, networking.gke.io, gateway.k8s.aws, application-networking.k8s.aws, alb.networking.azure.io]
    resources: ["*"]
    verbs: [list, watch]
  - {apiGroups: [networking.istio.io], resources: [envoyfilters], verbs: [list, watch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: rollout-operator-traffic}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rollout-operator-traffic}
subjects: [{kind: ServiceAccount, namespace: rollout-system, name: rollout-operator}]
