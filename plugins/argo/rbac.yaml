# What the plugin needs beyond the ClusterRole of Argo Rollouts v1.10. It runs as the controller's ServiceAccount.
# Drop the rules of the providers that you do not use.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: argo-rollouts-trafficshift}
rules:
  # Whether a backend has ready pods.
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  # With ping-pong, a stable Service that Argo has never pointed at a revision is pinned.
  - {apiGroups: [""], resources: [services], verbs: [update]}
  # Who serves a route: its class, and on Istio whether its namespace is ambient.
  - {apiGroups: [networking.k8s.io], resources: [ingressclasses], verbs: [list]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [gateways, gatewayclasses], verbs: [get]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  # Istio. A backend without pods may still run on machines.
  - {apiGroups: [networking.istio.io], resources: [workloadentries], verbs: [list]}
  # A Gateway says whether a neighbour's wildcard host is merged with ours.
  - {apiGroups: [networking.istio.io], resources: [gateways], verbs: [get]}
  # Subsets go in the Service's DestinationRule, or in one that is made for them.
  - {apiGroups: [networking.istio.io], resources: [destinationrules], verbs: [create, delete]}
  # Gateway API.
  - {apiGroups: [gateway.networking.k8s.io], resources: [httproutes, grpcroutes, tcproutes, tlsroutes], verbs: [get, list, watch, update]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [referencegrants], verbs: [list]}
  # nginx annotations. Each Ingress gets a canary Ingress.
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [delete]}
  # Traefik. Mirrors and header routes need objects of their own.
  - {apiGroups: [traefik.io], resources: [ingressroutes, traefikservices, middlewares], verbs: [get, list, watch, create, update, delete]}
  # While a route has a copy for a header step, the policies that it would escape are looked for.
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
metadata: {name: argo-rollouts-trafficshift}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: argo-rollouts-trafficshift}
subjects: [{kind: ServiceAccount, namespace: argo-rollouts, name: argo-rollouts}]
