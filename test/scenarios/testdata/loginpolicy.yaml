# A vendor's policy, of which the library knows nothing.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: loginpolicies.acme.io}
spec:
  group: acme.io
  scope: Namespaced
  names: {kind: LoginPolicy, plural: loginpolicies}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
