#!/bin/sh
# Builds a release into dist/, and publishes nothing. A commit that has no tag gives a snapshot.
#
#   TARGET=linux_amd64   builds for that platform alone
#   PROGRAMS=kubectl     leaves out the Argo plugin
#   DOWNLOADS=https://…  is where the files will be, for the krew manifest and the kustomize component
set -eu
cd "$(dirname "$0")/.."

version=2.11.2
tools=${TRAFFICSHIFT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/trafficshift}/goreleaser-$version
if [ -x "$tools/bin/goreleaser" ]; then
	:
elif command -v micromamba >/dev/null; then
	micromamba create -q -y -p "$tools" --override-channels -c conda-forge "goreleaser=$version"
else
	GOBIN=$tools/bin go install "github.com/goreleaser/goreleaser/v2@v$version"
fi

tag=$(git describe --tags --exact-match --match 'v*' 2>/dev/null || true)
mode=--skip=publish
[ -n "$tag" ] || mode=--snapshot
export PROGRAMS="${PROGRAMS:-all}" DOWNLOADS="${DOWNLOADS:-https://github.com/trafficshift/trafficshift/releases/download/${tag:-snapshot}}"
sed "${TARGET:+s/targets: .*/targets: [$TARGET]/}" .goreleaser.yaml | "$tools/bin/goreleaser" release --clean "$mode" --parallelism 2 --timeout 2h --config -

cd dist
for built in argo_linux_*/trafficshift-argo; do
	[ -f "$built" ] || continue
	platform=$(echo "$built" | cut -d / -f 1 | cut -d _ -f 2,3)
	plugin=trafficshift-argo_$platform component=trafficshift-argo-component_$platform
	cp "$built" "$plugin"
	mkdir "$component"
	cp ../plugins/argo/rbac.yaml "$component"
	sed -e 1d -e "s|LOCATION|$DOWNLOADS/$plugin|" -e "s|SHA256|$(sha256sum "$plugin" | cut -d ' ' -f 1)|" ../plugins/argo/kustomization.yaml >"$component/kustomization.yaml"
	tar -czf "$component.tar.gz" "$component"
	sha256sum "$component.tar.gz" >>checksums.txt
done
sha256sum -c checksums.txt
