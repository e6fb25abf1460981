#!/bin/sh
# Has Podman save an image of busybox into saved/ in each of its formats, and as two-images beside
# another. Run it in a mount namespace of its own: Podman's state goes on file systems that end with that.
set -eu
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /var/lib
podman() { command podman --storage-driver vfs --cgroup-manager cgroupfs --events-backend none "$@"; }

mkdir -p root/bin saved
cp "$(command -v busybox)" root/bin/busybox
for name in sh cat ls; do ln root/bin/busybox "root/bin/$name"; done
tar -C root -cf root.tar .
podman import --quiet root.tar localhost/box
podman import --quiet --arch riscv64 root.tar localhost/far
podman tag box box:2

for format in docker-archive oci-archive docker-dir oci-dir; do
	podman save --quiet --format "$format" --output "saved/$format" box
done
podman save --quiet --output saved/two-tags box box:2
podman save --quiet --multi-image-archive --output two-images box far
podman push --quiet --compression-format zstd box oci-archive:saved/zstd-layers
podman manifest create both
podman manifest add both containers-storage:localhost/far
podman manifest add both containers-storage:localhost/box
podman manifest push --quiet --all both oci-archive:saved/platforms
podman manifest push --quiet --all both dir:saved/platforms-dir

cd saved
gzip -1 --keep docker-archive
bzip2 -1 --keep docker-archive
xz -0 --keep docker-archive
zstd --quiet docker-archive
pzstd --quiet oci-archive
mkdir unpacked
tar -C unpacked -xf docker-archive
