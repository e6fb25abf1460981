#!/bin/bash
# Times a restore beside other tools on one loop device. docs/reference/performance.md has the method.
# ROUNDS (3) is how often each is timed, and CACHE a folder for `build --cache`.
set -euo pipefail
export LC_ALL=C PATH="$PWD/bin:$PATH:/usr/sbin"

[ "$(id -u)" = 0 ] || { echo "a loop device needs root; run this with sudo" >&2; exit 1; }
for tool in bmaptool partclone.ext4 zstd losetup /usr/bin/time; do
	command -v $tool >/dev/null || { echo "$tool is missing; install the packages in .ci/packages/images.txt" >&2; exit 1; }
done
cache=$(realpath -m "${CACHE:-/}") # The folder changes below.
work=$(mktemp -d) disk='' root=''
trap 'detach; rm -rf "$work"' EXIT
cd "$work"
export PLAYPEN_HOME=$work/home

readonly MiB=$((1 << 20)) size=4096 root_start=18
detach() {
	for device in $root $disk; do losetup -d "$device"; done
	disk='' root=''
}

# prepare thin|full: the image on a new disk, with 4 MiB of drift in 64 places.
prepare() {
	detach
	rm -f disk.img
	if [ "$1" = thin ]; then cp --sparse=always golden.img disk.img; else cp --sparse=never --reflink=never golden.img disk.img; fi
	for i in $(seq 0 63); do
		# Three in four among the first 768 MiB, where the files are.
		local at=$((i % 4 ? root_start + i * 12 : root_start + i * 63))
		dd if=/dev/urandom of=disk.img bs=64K count=1 seek=$((at * 16 + 3)) conv=notrunc status=none
	done
	dd of=disk.img if=/dev/null oflag=nocache conv=notrunc,fsync count=0 status=none
	disk=$(losetup --find --show --direct-io=on disk.img)
}

playpen-reimage build --size ${size}MiB ${CACHE:+--cache "$cache"} golden
playpen-reimage restore golden golden.img >/dev/null
bmaptool -q create -o golden.bmap golden.img
zstd -q golden.img
root=$(losetup --find --show --read-only --offset $((root_start * MiB)) golden.img)
partclone.ext4 -q -L log -c -s "$root" -o golden.pcl 2>/dev/null

# timed STATE NAME: appends the seconds and the peak memory in KiB to STATE.NAME.
timed() {
	prepare "$1"
	local command
	case $2 in
	read) command="dd if=$disk of=/dev/null bs=4M iflag=direct status=none" ;;
	playpen) command="playpen-reimage restore --yes --json golden $disk >report.json" ;;
	verify) command="playpen-reimage verify golden $disk >/dev/null; [ \$? = 1 ]" ;;
	bmaptool) command="bmaptool -q copy --bmap golden.bmap golden.img $disk" ;;
	partclone)
		root=$(losetup --find --show --direct-io=on --offset $((root_start * MiB)) disk.img)
		command="partclone.ext4 -q -L log -r -s golden.pcl -o $root" ;;
	zstd-dd) command="zstd -dc golden.img.zst | dd of=$disk bs=4M iflag=fullblock oflag=direct conv=fsync status=none" ;;
	esac
	/usr/bin/time -a -o "$1.$2" -f '%e %M' bash -o pipefail -c "$command" 2>errors || { cat errors >&2; exit 1; }
	if [ "$2" = playpen ]; then cmp golden.img "$disk"; fi
}

median() { sort -n "$1" | awk '{ seconds[NR] = $1 } END { print seconds[int((NR + 1) / 2)] }'; }

tools='read playpen verify bmaptool partclone zstd-dd'
for state in thin full; do
	for _ in $(seq "${ROUNDS:-3}"); do
		for tool in $tools; do timed $state "$tool"; done
	done
	printf '\n%-12s %8s %8s %12s %8s\n' "$state disk" seconds '/ read' '/ bmaptool' MiB
	for tool in $tools; do
		awk -v tool="$tool" -v s="$(median "$state.$tool")" -v r="$(median $state.read)" -v b="$(median $state.bmaptool)" \
			'$2 > peak { peak = $2 } END { printf "%-12s %8.2f %8.2f %12.2f %8d\n", tool, s, s / r, s / b, peak / 1024 }' "$state.$tool"
	done
done
echo
grep -E '"bytes_(fetched|written|zeroed|compared)"' report.json
