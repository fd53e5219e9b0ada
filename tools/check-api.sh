#!/bin/sh
# Fails if the public API has changed incompatibly since a git ref, in a way that the newest section of
# CHANGELOG.md does not list. A change is listed if the section has its name in backticks, as in `router.Warning`.
set -eu
cd "$(dirname "$0")/.."
ref=${1:?usage: check-api.sh REF}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

GOBIN=$scratch go install golang.org/x/exp/cmd/apidiff@v0.0.0-20261121134650-e1094eeca1b5
mkdir "$scratch/old"
git archive "$ref" | tar -x -C "$scratch/old"
awk '/^## / { sections++ } sections == 1' CHANGELOG.md >"$scratch/listed"

status=0
for dir in . ctrlkit; do
	module=$(cd "$dir" && go list -m)
	{
		(cd "$scratch/old/$dir" && "$scratch/apidiff" -m -w "$scratch/old.api" "$module") &&
			(cd "$dir" && "$scratch/apidiff" -m -incompatible "$scratch/old.api" "$module")
	} >"$scratch/report" 2>"$scratch/log" || {
		cat "$scratch/log" >&2
		exit 1
	}
	# Examples are to be copied, not imported.
	grep '^- ' "$scratch/report" | grep -v '/examples/' >"$scratch/breaks" || true
	while IFS= read -r line; do
		name=${line%%: *}
		name=${name#- }
		name=${name##*/}
		if ! grep -qF "\`$name\`" "$scratch/listed"; then
			echo "CHANGELOG.md does not list \`$name\`: ${line#*: }" >&2
			status=1
		fi
	done <"$scratch/breaks"
done
[ $status = 0 ] && echo "CHANGELOG.md lists every incompatible change since $ref."
