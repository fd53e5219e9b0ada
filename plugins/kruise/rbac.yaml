# What the adapter needs beyond the ClusterRole of Kruise Rollouts v0.6.2. Drop the rules of the providers that you do not use.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kruise-rollout-trafficshift}
rules:
  # Whether a backend has ready pods.
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  # Who serves a route: its class, and on Istio whether its namespace is ambient.
  - {apiGroups: [networking.k8s.io], resources: [ingressclasses], verbs: [list]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [gateways, gatewayclasses], verbs: [get]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  # Istio. Subsets go in the Service's DestinationRule, or in one that is made for them.
  - {apiGroups: [networking.istio.io], resources: [workloadentries], verbs: [list]}
  - {apiGroups: [networking.istio.io], resources: [gateways], verbs: [get]}
  - {apiGroups: [networking.istio.io], resources: [destinationrules], verbs: [create, delete]}
  # A canary Service is deleted only when no route of any kind names it.
  - {apiGroups: [traefik.io], resources: [ingressroutes, traefikservices], verbs: [list]}
  - {apiGroups: [projectcontour.io], resources: [httpproxies], verbs: [list]}
  - {apiGroups: [route.openshift.io], resources: [routes], verbs: [list]}
  # The policies that a canary Service, or the copy of a route for a match, would escape.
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
metadata: {name: kruise-rollout-trafficshift}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kruise-rollout-trafficshift}
subjects: [{kind: ServiceAccount, namespace: kruise-rollout, name: kruise-rollout-controller-manager}]
