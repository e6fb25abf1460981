#!/bin/sh
# The whole loop on one machine, as `make run` shows it. It keeps to the folder .demo.
set -eu
top=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "$top/.demo"
cd "$top/.demo"
PATH=$top/bin:$PATH
export PLAYPEN_HOME="$PWD/home"

step() { printf '\n# %s\n' "$*"; }
show() {
	printf '$ %s\n' "$1"
	eval "$1"
}

step "Sign a script, have a separate runner verify it and run it in a sandbox, and get its file back."
show 'playpen run --local ../examples/primes.sh 5000'
show 'tail -n 3 playpen-out/last/primes.txt'
show 'playpen verify last'

step "Make a small disk, and capture it as a signed golden image."
show 'seq 2000000 | head -c 8M > disk.img'
show 'sha256sum disk.img | tee disk.sum'
show 'playpen-reimage capture golden disk.img'

step "Damage it, and see where."
show 'echo oops | dd of=disk.img bs=1M seek=5 conv=notrunc status=none'
if show 'playpen-reimage verify golden disk.img'; then
	echo "the damage went unnoticed" >&2
	exit 1
fi

step "Repair only what differs."
show 'playpen-reimage restore --yes golden disk.img'
show 'sha256sum --check disk.sum'

step "Now your own: bin/playpen run --local SCRIPT"
