# tools/release.sh runs this. Nothing is published.
version: 2
project_name: trafficshift
builds:
- id: kubectl
  dir: cmd/kubectl-trafficshift
  binary: kubectl-trafficshift
  targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64, windows_arm64]
  env: [CGO_ENABLED=0]
  flags: [-trimpath]
  ldflags: ["-s -w -X main.version=v{{ .Version }}"]
  mod_timestamp: "{{ .CommitTimestamp }}"
# Argo's controller runs only on Linux.
- id: argo
  skip: '{{ eq .Env.PROGRAMS "kubectl" }}'
  dir: plugins/argo
  binary: trafficshift-argo
  targets: [linux_amd64, linux_arm64]
  env: [CGO_ENABLED=0]
  flags: [-trimpath]
  ldflags: ["-s -w -X main.version=v{{ .Version }}"]
  mod_timestamp: "{{ .CommitTimestamp }}"
archives:
- id: kubectl
  ids: [kubectl]
  name_template: "kubectl-trafficshift_{{ .Os }}_{{ .Arch }}"
  format_overrides: [{goos: windows, formats: [zip]}]
  files: [{src: cmd/kubectl-trafficshift/kubectl_complete-trafficshift, strip_parent: true}]
# Argo downloads a plugin as it is.
- id: argo
  ids: [argo]
  formats: [binary]
  name_template: "trafficshift-argo_{{ .Os }}_{{ .Arch }}"
checksum: {name_template: checksums.txt}
snapshot: {version_template: "0.0.0-{{ .ShortCommit }}"}
changelog: {disable: true}
release: {disable: true}
krews:
- name: trafficshift
  ids: [kubectl]
  url_template: "{{ .Env.DOWNLOADS }}/{{ .ArtifactName }}"
  homepage: https://github.com/trafficshift/trafficshift
  short_description: Show and shift traffic between versions
  description: Shows why a rollout waits, shifts traffic by hand on Istio, Gateway API, nginx and Traefik, and cleans up after an owner that is gone.
  repository: {owner: trafficshift, name: trafficshift}
  skip_upload: true
