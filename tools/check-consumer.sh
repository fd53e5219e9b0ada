#!/bin/sh
# Uses the working tree as a stranger would: from an empty module, through a git URL. Fails if
# the README's snippet does not compile, the import is too big, a program does not install, or the
# tutorial's test does not pass.
set -eu
cd "$(dirname "$0")/.."
. tools/from-git.sh
mkdir "$scratch/app" "$scratch/split"

{
	echo 'package main'
	awk '/^```$/ && inside { exit } inside { print } /^```go$/ { inside = 1 }' README.md
	echo 'var keep any'
	echo 'func main() { keep = []any{kube.Connect, shift}; println(keep) }'
} >"$scratch/app/main.go"
cd "$scratch/app"
go mod init example.com/app 2>/dev/null
go get "$module@$version" 2>&1 | grep -v '^go: downloading'
go mod tidy 2>/dev/null
go build -ldflags '-s -w' -o app .
modules=$(go version -m app | grep -c '	dep	')
bytes=$(wc -c <app)
echo "Importing istio brings $modules modules, and a stripped binary of $bytes bytes."
[ "$modules" -le 40 ]
[ "$bytes" -le 22000000 ]
if go list -deps "$module/istio" | grep -q aws; then
	echo "istio imports AWS's SDK." >&2
	exit 1
fi

go install "$module/examples/canary@$version" 2>/dev/null
"$scratch/canary" | grep 'Everything is handed back'

go install "$module/cmd/kubectl-trafficshift@$version" 2>/dev/null
"$scratch/kubectl-trafficshift" --help | grep finalize
go install "$module/plugins/argo@$version" 2>/dev/null
"$scratch/argo" --version | grep '^v[0-9]'

# The tutorial's files, as its page has them. The kit is fetched alone, so it gets the library that it requires.
cd "$scratch/split"
awk '/^```/ { inside = !inside; if (!inside) file = ""; next }
	inside && file { print > file }
	!inside && match($0, /Save this as `[^`]+`/) { file = substr($0, RSTART + 14, RLENGTH - 15) }' "$root/docs/tutorial.md"
go mod init example.com/split 2>/dev/null
go get "$module/ctrlkit@$version" 2>get.log || { cat get.log >&2 && exit 1; }
go mod tidy 2>get.log || { cat get.log >&2 && exit 1; }
go test -v . | grep -e '--- PASS: TestSplit'
if grep -q -e controller-runtime -e ^replace "$root/go.mod"; then
	echo "The library requires controller-runtime, or has a replace line." >&2
	exit 1
fi
