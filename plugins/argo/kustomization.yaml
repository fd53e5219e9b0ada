# A release fills in the plugin's location and checksum, and packs this file with rbac.yaml.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [rbac.yaml]
patches:
- patch: |
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: argo-rollouts-config}
    data:
      trafficRouterPlugins: |
        - name: trafficshift/router
          location: LOCATION
          sha256: SHA256
  target: {kind: ConfigMap, name: argo-rollouts-config}
