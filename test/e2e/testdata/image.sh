#!/bin/sh
# Has Podman build an image with this Debian's Python, pandas and matplotlib, from no
# registry of images, and save it in the current folder as docker.tar and oci.tar.
set -eu
if [ "${1-}" != inside ]; then
	/usr/bin/python3 -m pip install --quiet --only-binary=:all: --no-compile --target context/site pandas matplotlib
	exec unshare --mount --net sh "$0" inside
fi
programs="/usr/bin/python3 /bin/sh /bin/rm /bin/ls"
stdlib=$(/usr/bin/python3 -c 'import os; print(os.path.dirname(os.__file__))')
libraries=$(ls /lib/*-linux-gnu/libstdc++.so.6 /lib/*-linux-gnu/libpthread.so.0 /lib/*-linux-gnu/libdl.so.2 /lib/*-linux-gnu/librt.so.1)
{
	printf '%s\n' $programs $libraries "$stdlib"
	ldd $programs $libraries "$stdlib"/lib-dynload/*.so | grep -o '/[^ ]* (' | cut -d' ' -f1
} | sort -u | cut -c2- | tar -chf base.tar --hard-dereference --exclude test --exclude 'config-*' --exclude sitecustomize.py -C / -T -
find context/site -name tests -prune -exec rm -r {} +
cat >context/Containerfile <<'END'
FROM localhost/base
COPY site /opt/site
RUN rm /bin/ls
ENV PATH=/opt/tools:/usr/bin:/bin PYTHONPATH=/opt/site GREETING="from the image"
END
# Podman's own state goes on a file system that ends with this namespace.
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /var/lib
podman() { command podman --storage-driver vfs --cgroup-manager cgroupfs --events-backend none "$@"; }
podman import --quiet base.tar localhost/base
podman build --quiet --isolation chroot --layers --pull=never --tag localhost/sci context
podman save --quiet --output docker.tar localhost/sci
podman save --quiet --format oci-archive --output oci.tar localhost/sci
rm -r base.tar context
