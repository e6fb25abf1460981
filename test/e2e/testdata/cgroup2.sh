#!/bin/busybox sh
# The first process of a guest with cgroup v2. It prints a line for each thing it tries.
if [ "$1" != moved ]; then
	# No sandbox can be built on the initial file system.
	/bin/busybox mount -t tmpfs -o mode=755,size=2g tmpfs /new
	/bin/busybox cp -a /bin /init /hogs /overlay.ko* /new
	exec /bin/busybox switch_root /new /init moved
fi
export PATH=/bin
/bin/busybox --install -s /bin
mkdir -p /proc /sys /dev /etc /tmp /user
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
mount -t cgroup2 cgroup2 /sys/fs/cgroup
insmod /overlay.ko*
ip link set lo up
echo user:x:1000:1000::/user:/bin/sh >/etc/passwd
chown 1000 /user

cat >/try <<'END'
cd "$HOME"
for hog in /hogs/*; do
	read -r _ flag limit <"$hog"
	echo "$1 ${hog##*/}" $(playpen run --local --lang sh --json "$flag" "$limit" "$hog" | grep -E "\"(state|error|${flag#--})\"")
done
echo 'echo up; sleep 3' >nap.sh
playpen run --local --lang sh --cpus 0.5 nap.sh | { read -r _; echo "$1 quota $(grep -hv ^max "$2"/playpen-job-*/cpu.max)"; }
sh /limits "$1"
playpen start --local --memory 64M live
playpen exec live sh -c 'sleep 600 &'
playpen exec --timeout 1 live sh -c 'setsid sleep 700 & sleep 700'
echo "$1 live sleeps $(playpen exec live sh -c 'ps | grep -o "sleep [67]00"')"
playpen exec live sh -c "$(cat /hogs/memory)"
echo "$1 live hog $? $(playpen exec --json live true | grep restarted)"
playpen stop live
END
cat >/limits <<'END'
echo 'cd /sys/fs/cgroup; echo $(stat -fc %t .) $(cat memory.max cpu.max) "[$JAVA_TOOL_OPTIONS]"' >~/limits.sh
echo "$1 sees $(cd; playpen run --local --lang sh --memory 64M --cpus 1 limits.sh)"
END
cd /sys/fs/cgroup
HOME=/tmp sh /try root "$PWD"

# As systemd delegates to a service, which is alone in its cgroup, and to a user's session.
mkdir -p service session/shell
echo +memory +pids +cpu >session/cgroup.subtree_control
chown -R 1000 service session
as_user() { sh -c 'echo $$ >"$1/cgroup.procs"; exec su user -c "$2"' sh "$@"; }
as_user service 'exec playpen-runner doctor' | sed 's/  */ /g; s/^/service /'
as_user session/shell "sh /try user $PWD/session"
su user -c 'playpen-runner doctor' | sed 's/  */ /g; s/^/undelegated /'
killall playpen-serve
while pidof playpen-serve >/dev/null; do sleep 1; done
# As in a login over SSH, whose cgroup has the controllers but is root's.
mkdir login
as_user login 'sh /limits undelegated'
killall playpen-serve
while pidof playpen-serve >/dev/null; do sleep 1; done
echo "left $(find . -name 'playpen-job-*' | wc -l)"
poweroff -f
