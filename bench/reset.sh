#!/usr/bin/env bash
# Times a VM's reset beside a cold boot of the same image; docs/reference/performance.md has the method.
# ACCEL picks the accelerator, ROUNDS the count, and CACHE a folder for Debian's packages.
set -euo pipefail
PATH=$(cd "$(dirname "$0")/../bin" && pwd):$PATH
rounds=${ROUNDS:-7}
dir=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$dir"' EXIT
cd "$dir"
export PLAYPEN_HOME=$dir/home

median() { sort -n | awk '{ v[NR] = $1 } END { printf "%.2f", v[int((NR + 1) / 2)] }'; }
# Reads Go's durations at the ends of lines, such as "in 1m2.5s" or "in 900ms".
seconds() { awk '{ d = $NF; if (d ~ /ms$/) print d / 1000; else if (split(d, p, "m") == 2) print p[1] * 60 + p[2]; else print d + 0 }'; }
setup() { playpen-reimage setup vm --driver qemu --image clean --accel "${ACCEL:-tcg}" "$@" >/dev/null; }
await() { until playpen machines | grep -q '^vm  *idle'; do sleep 0.5; done; }
job() {
	local began=$EPOCHREALTIME
	playpen run job.py >/dev/null
	awk -v a="$began" -v b="$EPOCHREALTIME" 'BEGIN { print b - a }'
}

echo 'print(1)' >job.py
playpen init --port "${PORT:-7122}" >/dev/null 2>&1
playpen-reimage build --size 4GiB ${CACHE:+--cache "$CACHE"} clean >/dev/null 2>&1
for _ in 1 2 3; do
	rm -rf home/vms
	setup --when every-run 2>&1 | grep 'booted in' | seconds
done >boots

playpen-serve 2>log &
for _ in $(seq "$rounds"); do await 2>/dev/null && job; done >waiting
await
grep 'was reset to' log | tail -n "$rounds" | seconds >resets

# The same first job on a fresh VM, with no reset to follow.
setup --when manual 2>/dev/null
for _ in $(seq "$rounds"); do playpen-reimage reset vm >/dev/null 2>&1 && await && sleep 0.5 && job; done >fresh
for _ in $(seq "$rounds"); do job; done >warm

boot=$(median <boots) reset=$(median <resets)
echo "cold boot                          $boot s"
echo "job's end to the VM being ready    $reset s, $(awk "BEGIN { printf \"%.2f\", $reset / $boot }") of the boot"
echo "job on a waiting VM, every-run     $(median <waiting) s"
echo "first job on a VM, no policy       $(median <fresh) s"
echo "later jobs on that VM              $(median <warm) s"
