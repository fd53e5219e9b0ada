#!/usr/bin/env bash
# Runs the random sequences at length, on every core: SEQUENCES for each Kubernetes provider and a
# tenth as many for App Mesh. They run in batches with seeds of their own, so that one failure hides
# no other. FIRST_BATCH chooses other sequences.
set -euo pipefail
cd "$(dirname "$0")/../test/model"

sequences=${SEQUENCES:-20000}
first=${FIRST_BATCH:-1}
export size=200 work
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
go test -c -o "$work/model" .

# batches lists the test and the number of each batch that so many sequences take.
batches() { seq -f "$1 %.0f" "$first" $((first + ($2 + size - 1) / size - 1)); }

run_batch() {
	local log=$work/$1-$2.log
	# rapid counts up from its seed in growing steps, so seeds a million apart share no sequence.
	if ! GOMAXPROCS=1 "$work/model" -test.v -test.run "^$1\$" -rapid.seed "${2}000000" -rapid.checks "$size" >"$log" 2>&1; then
		cat "$log"
		return 1
	fi
}
export -f run_batch

status=0
{
	batches TestAppMesh $((sequences / 10))
	batches TestIstio "$sequences"
	batches TestGatewayAPI "$sequences"
	batches TestNginx "$sequences"
	batches TestTraefik "$sequences"
} | xargs -n 2 -P "$(getconf _NPROCESSORS_ONLN)" bash -c 'run_batch "$@"' _ || status=1

for test in TestIstio TestGatewayAPI TestNginx TestTraefik TestAppMesh; do
	cat "$work/$test"-*.log | grep -o '{sequences:.*}' | tr -d '{}' | tr ' ' '\n' |
		awk -F: -v test="$test" '!($1 in sum) { keys[++n] = $1 } { sum[$1] += $2 }
			END { printf "%s", test; for (i = 1; i <= n; i++) printf " %s:%d", keys[i], sum[keys[i]]; print "" }' || status=1
done
exit $status
