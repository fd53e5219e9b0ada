#!/bin/sh
# Takes an outside module at the library versions of each host, and runs only go get and go mod tidy in it. None of those
# versions may change, every package must compile, and a rollout must run on an HTTPRoute and a VirtualService.
# An argument names the one host to check.
set -eu
only=${1:-}
cd "$(dirname "$0")/.."
packages=$(go list -f '{{if ne .Name "main"}}{{.ImportPath}}{{end}}' ./... | grep -v -e /internal/ -e /examples/)
. tools/from-git.sh

quietly() { "$@" >log 2>&1 || { cat log >&2 && exit 1; }; }
imports() { echo 'package main' && for package in $1; do echo "import _ \"$package\""; done; }
versions() { go list -m -f '{{.Path}} {{(or .Replace .).Version}}' $(awk '/k8s\.io|istio\.io/ && !/=>/ { print ($1 == "require" ? $2 : $1) }' before.mod); }

# check takes a name, the host's go.mod, the packages that it uses, and a pattern for what its own types must yield.
check() {
	[ "${only:-$1}" = "$1" ] || return 0
	mkdir "$scratch/$1"
	cd "$scratch/$1"
	printf 'module example.com/host\n%s\n' "$2" >go.mod
	imports "$3" >theirs.go
	quietly go mod tidy
	cp go.mod before.mod
	versions >before

	cp "$root/tools/testdata/host.go" .
	[ -z "$4" ] || cp "$root/tools/testdata/$1.go" .
	imports "$packages" >ours.go
	quietly go get "$module@$version"
	quietly go mod tidy
	versions | diff before - || { echo "go get has changed the versions of $1." >&2 && exit 1; }
	go run . >output
	grep -F 'VirtualService=10 HTTPRoute=10 VirtualService=50 HTTPRoute=50 true' output
	grep -q "$4" output
	echo "$1 works, and keeps its $(wc -l <before) versions, among them $(grep k8s.io/client-go before)."
}

kubernetes="k8s.io/api/core/v1 k8s.io/client-go/dynamic"
check kruise "go 1.19
require k8s.io/api v0.26.3
require k8s.io/apimachinery v0.26.3
require k8s.io/client-go v0.26.3
require sigs.k8s.io/controller-runtime v0.14.6
require sigs.k8s.io/gateway-api v0.7.1" "$kubernetes sigs.k8s.io/controller-runtime/pkg/scheme sigs.k8s.io/gateway-api/apis/v1beta1" hooked.example
check argo "go 1.26.1
require k8s.io/api v0.34.5
require k8s.io/apimachinery v0.34.5
require k8s.io/client-go v0.34.5" "$kubernetes" ""
check newest "go 1.26.0
require k8s.io/api v0.37.2
require k8s.io/apimachinery v0.37.2
require k8s.io/client-go v0.37.2
require istio.io/client-go v1.32.0
require sigs.k8s.io/gateway-api v1.6.0" "$kubernetes istio.io/client-go/pkg/apis/networking/v1 sigs.k8s.io/gateway-api/apis/v1" exportTo
