# Sourced from the repository's root. It has the go command fetch this module from a copy of the working tree, through
# a git URL, as a stranger would. It sets module, version, root and scratch, and removes scratch on exit.
root=$PWD
module=$(go list -m)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# The kit and the kubectl plugin require earlier commits of the library, so the copy has the history.
git clone -q . "$scratch/repo"
git -C "$scratch/repo" checkout -q -B check
git -C "$scratch/repo" rm -qr .
git ls-files -z | tar -c --null -T - | tar -x -C "$scratch/repo"
git -C "$scratch/repo" add -A
git -C "$scratch/repo" -c user.name=check -c user.email=check@example.com commit -q --allow-empty -m check
version=$(git -C "$scratch/repo" rev-parse HEAD)
export GOPRIVATE="$module" GOBIN="$scratch" GOWORK=off GIT_ALLOW_PROTOCOL=file GIT_CONFIG_COUNT=1 \
	GIT_CONFIG_KEY_0="url.file://$scratch/repo.insteadOf" GIT_CONFIG_VALUE_0="https://$module"
# Only this module bypasses the proxy, whatever the environment says.
export GONOPROXY="$module"
