#!/bin/busybox sh
# The first process of an arm64 guest, whose memory controller is off as on Raspberry Pi OS.
# It prints a line for each thing it tries.
if [ "$1" != moved ]; then
	# No sandbox can be built on the initial file system.
	/bin/busybox mount -t tmpfs -o mode=755,size=2g tmpfs /new
	/bin/busybox cp -a /bin /init /opt /overlay.ko* /new
	exec /bin/busybox switch_root /new /init moved
fi
export PATH=/bin HOME=/tmp
/bin/busybox --install -s /bin
mkdir -p /proc /sys /dev /tmp
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
mount -t cgroup2 cgroup2 /sys/fs/cgroup
ip link set lo up
cd /tmp

echo "without overlayfs: $(playpen-runner doctor 2>&1)"
insmod /overlay.ko*

cat >job.sh <<'END'
echo made >out
echo "$(uname -m) $(stat -c %s out) $(grep Seccomp: /proc/self/status | cut -f2) $(unshare -U true 2>&1)"
echo "sees $(cat /sys/fs/cgroup/memory.max) $JAVA_TOOL_OPTIONS"
END
playpen run --local --lang sh --memory 64M job.sh
echo "status $? $(cat playpen-out/last/out)"
playpen-runner doctor | sed 's/  */ /g'

ln -sf /opt/busybox32 /bin/sh
echo "32-bit job: $(playpen run --local --lang sh job.sh 2>&1)"
echo "32-bit doctor: $(playpen-runner doctor 2>&1)"
poweroff -f
