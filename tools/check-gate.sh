#!/usr/bin/env bash
# Breaks the engine's readiness rule, in a build overlay, and checks that the gate alone still keeps
# every request of the random sequences off backends that have no pods.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
rule=$PWD/internal/safety/state.go
sed 's/return health != router.Empty && health != router.Missing && /return /' "$rule" >"$work/state.go"
if cmp -s "$rule" "$work/state.go"; then
	echo "Serves has changed, and this script no longer breaks it." >&2
	exit 1
fi
printf '{"Replace": {"%s": "%s"}}' "$rule" "$work/state.go" >"$work/overlay.json"
cd test
go test -overlay "$work/overlay.json" -count 1 -timeout 0 -v ./model -gate-only -rapid.checks "${GATE_SEQUENCES:-300}"
