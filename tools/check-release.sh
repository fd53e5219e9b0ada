#!/bin/sh
# Builds the kubectl plugin's archive for TARGET, unpacks it outside the checkout, and shifts a route with it on the real control plane.
set -eu
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

PROGRAMS=kubectl tools/release.sh
archive=dist/kubectl-trafficshift_$TARGET.tar.gz
grep "$(sha256sum "$archive" | cut -d ' ' -f 1)" dist/krew/trafficshift.yaml
tar -xzf "$archive" -C "$scratch"
"$scratch/kubectl-trafficshift" version | grep '^v[0-9]'
cd test && TRAFFICSHIFT_KUBECTL_PLUGIN=$scratch/kubectl-trafficshift go test -count 1 -run TestTheKubectlPlugin ./hosts
