# What the operator needs in each cluster whose traffic it shifts.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: rollout-operator-traffic}
rules:
  # Readiness.
  - {apiGroups: [""], resources: [services], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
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
  # Before a Service is cloned or a named route is copied, its policies are looked for. Add each kind
  # of policy that your cluster has, or the result will carry a warning that names it.
  - {apiGroups: [gateway.networking.k8s.io], resources: [backendtlspolicies], verbs: [list]}
  - {apiGroups: [networking.istio.io], resources: [envoyfilters], verbs: [list]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: rollout-operator-traffic}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rollout-operator-traffic}
subjects: [{kind: ServiceAccount, namespace: rollout-system, name: rollout-operator}]
