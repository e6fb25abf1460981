#!/bin/sh
# Makes the disk that tests use where only Go is installed. It has a GPT, a partition
# of unknown content, swap, and an ext4 of many small groups with one deleted file.
# Needs gdisk, e2fsprogs, util-linux, qemu-utils and xz-utils.
set -eu
out=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"

lines() { seq -f "$1 %.0f" "$2" | awk '{ for (i = 0; i < 400; i++) print }'; }
put() { dd of=disk.img bs=1M seek="$1" conv=notrunc status=none; }

truncate -s 16M disk.img
sgdisk -n 1:1M:+1M -c 1:boot -n 2:2M:+1M -c 2:swap -n 3:3M:+12M -c 3:root disk.img >/dev/null
lines boot 100 | put 1

lines swapped-out 100 >swap
truncate -s 1M swap
chmod 600 swap
mkswap -q swap
put 2 <swap

mkdir root
lines kept 400 >root/kept
lines deleted 50 >root/deleted
mke2fs -q -t ext4 -b 1024 -g 1024 -N 192 -O ^has_journal,^resize_inode -d root ext4 12M
debugfs -w -R 'rm deleted' ext4
put 3 <ext4

qemu-img convert -c -O qcow2 disk.img "$out/disk.qcow2"
xz -1 -c disk.img >"$out/disk.img.xz"
