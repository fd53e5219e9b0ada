#!/bin/sh
# Builds an outside module at the library versions of each host, with the lines that the manual says to
# paste. In each, go mod tidy must succeed, every package must compile, and a rollout must run.
set -eu
cd "$(dirname "$0")/.."
root=$PWD
module=$(go list -m)
packages=$(go list -f '{{if ne .Name "main"}}{{.ImportPath}}{{end}}' ./... | grep -v -e /internal/ -e /examples/)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export GOWORK=off

# pasted prints the block of the manual that begins with a comment.
pasted() { awk -v first="// $1" '$0 == first { inside = 1 } /^```/ { inside = 0 } inside' "$root/docs/embedding.md"; }

# check takes a name, the version of client-go to expect, the lines for go.mod, and the packages to import.
check() {
	mkdir "$scratch/$1"
	cd "$scratch/$1"
	printf 'module example.com/host\ngo 1.26.0\nrequire %s v0.0.0\nreplace %s => %s\n%s\n' "$module" "$module" "$root" "$3" >go.mod
	cp "$root/tools/testdata/host.go" .
	{
		echo 'package main'
		for package in $4; do echo "import _ \"$package\""; done
	} >imports.go
	go mod tidy 2>tidy.log || { cat tidy.log >&2 && exit 1; }
	go build -o host .
	go version -m host | grep -q "k8s.io/client-go	$2" || { echo "$1 is not built with client-go $2" >&2 && exit 1; }
	./host | tee output
	grep -qF '[{web{version=v1} 90} {web{version=v2} 10}] [{web 50} {next 50}] [{web{version=v2} 100}] Everything is handed back.' output
	echo "$1 works, with client-go $2."
}

most=$(echo "$packages" | grep -v -e /gatewayapi -e /routing)
check kruise v0.28.9 "require sigs.k8s.io/controller-runtime v0.16.6
$(pasted 'Kruise Rollouts')" "$most sigs.k8s.io/controller-runtime/pkg/scheme sigs.k8s.io/gateway-api/apis/v1beta1"
check argo v0.34.5 "$(pasted 'Argo Rollouts')" "$most"
check newest v0.37.2 "require (
k8s.io/api v0.37.2
k8s.io/apimachinery v0.37.2
k8s.io/client-go v0.37.2
istio.io/client-go v1.32.0
)" "$packages"
