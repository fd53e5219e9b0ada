apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: splits.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Split, plural: splits}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Reason, type: string, jsonPath: ".status.conditions[0].reason"}
    - {name: Message, type: string, jsonPath: ".status.conditions[0].message"}
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
