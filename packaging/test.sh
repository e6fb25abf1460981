#!/usr/bin/env bash
# Installs the release in DIR as users do: from the tarball, the .deb and a clone, with the Python
# package from the wheel or a git URL. Each install must run a job, start a live workspace and
# serve its web page. All goes into a temporary folder, which is also dpkg's root.
set -euo pipefail
dist=$(realpath "$1")
top=$(cd "$(dirname "$0")/.." && pwd)
arch=$(dpkg --print-architecture)
version=$(sed -n 's/^var release = "\(.*\)"$/\1/p' "$top/internal/protocol/version/version.go")
python=$("${PYTHON:-python3}" -c 'import sys; print(sys.executable)')
work=$(mktemp -d)
serving=()
finish() {
	[ ${#serving[@]} = 0 ] || kill "${serving[@]}"
	wait
	rm -rf "$work"
}
trap finish EXIT
cd "$work"
chmod 755 .

fail() {
	echo "packaging: $*" >&2
	exit 1
}

# pip_install SOURCE FOLDER builds with the flit that dist.sh has fetched, so it needs no index.
pip_install() {
	PYTHONPATH=$(echo "$top"/.tools/flit-core==*) "$python" -m pip install -q --disable-pip-version-check --root-user-action=ignore \
		--no-index --no-build-isolation --no-cache-dir --no-compile --target "$2" "$1"
}

# This is given the address of the web page.
use_from_python='
import sys, urllib.request
import playpen

with playpen.Workspace("chat", local=True) as box:
    assert box.cell("x * 2").value == "42", "the variable from the command line is gone"
fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
assert b"x * 2" in fetch(sys.argv[1]).read(), "the page does not list the cell"
assert fetch(sys.argv[1] + "static/style.css").read(), "the page has no style"
'

# try PREFIX SITE uses Playpen with nothing of it in reach but that prefix and that folder of Python packages.
try() {
	local as=(env -i "HOME=$work/home" "PATH=$1/bin:/usr/bin:/bin") program other=arm64
	mkdir home
	cd home
	for program in playpen playpen-serve playpen-runner playpen-reimage; do
		[ "$("${as[@]}" "$program" --version)" = "$program $version" ] || fail "$program is not of version $version"
	done
	[ "$arch" = amd64 ] || other=amd64
	is_for "$1/lib/playpen/playpen-runner-linux-$other" "linux/$other"
	diff -r "$top/docs" "$1/share/doc/playpen/docs" || fail "the installed manual differs from docs/"
	[ -e "$1/share/doc/playpen/examples/agents/plot.py" ] || fail "the README's example is not installed"

	"${as[@]}" playpen init --port $((20000 + $$ % 5000 * 2)) 2>/dev/null
	"${as[@]}" playpen-serve 2>serve.log &
	serving=($!)
	timeout 60 sh -c 'until grep -q "serving the share" serve.log; do sleep 0.05; done' || fail "$(cat serve.log)"
	"${as[@]}" playpen run --local "$top/examples/primes.sh" 5000 | grep '^669 primes below 5000'
	[ "$(tail -n 1 playpen-out/last/primes.txt)" = 4999 ] || fail "the job's file did not arrive"
	"${as[@]}" playpen verify last >/dev/null

	"${as[@]}" playpen start --local chat
	"${as[@]}" playpen cell -c 'x = 21' chat
	"${as[@]}" playpen ui --no-open >address 2>ui.log &
	serving+=($!)
	timeout 60 sh -c 'until grep -q http address; do sleep 0.05; done' || fail "$(cat ui.log)"
	"${as[@]}" "PYTHONPATH=$2" "$python" -S -B -c "$use_from_python" "$(cat address)"
	"${as[@]}" playpen workspaces remove chat >/dev/null
	kill "${serving[@]}"
	wait
	serving=()
	cd "$work"
	rm -r home
}

is_for() {
	[ "$("${GO:-go}" version -m "$1" | awk -F= '/\tGOOS=/ { os = $2 } /\tGOARCH=/ { arch = $2 } END { print os "/" arch }')" = "$2" ] ||
		fail "$1 is not built for $2"
}

left_nothing() {
	[ -z "$(find "$1" ! -type d)" ] || fail "removing it left $(find "$1" ! -type d)"
}

echo "== checksums and platforms"
(cd "$dist" && sha256sum --check --quiet SHA256SUMS)
for tarball in "$dist"/playpen-*-darwin-*.tar.gz; do
	[ -e "$tarball" ] || continue # PLATFORMS may leave macOS out.
	name=$(basename "$tarball" .tar.gz)
	tar -xzf "$tarball"
	is_for "$name/bin/playpen" "darwin/${name##*-}"
	is_for "$name/lib/playpen/playpen-runner-linux-amd64" linux/amd64
	is_for "$name/lib/playpen/playpen-runner-linux-arm64" linux/arm64
	rm -r "$name"
done
PYTHONPATH=$dist/playpen-$version-py3-none-any.whl "$python" -S -B -c \
	'import importlib.metadata as m, playpen; assert "the Playpen authors" in m.distribution("playpen").read_text("licenses/LICENSE")'

echo "== from the tarball, with the wheel"
pip_install "$dist/playpen-$version-py3-none-any.whl" from-wheel
mkdir "my tools"
tar -xzf "$dist/playpen-$version-linux-$arch.tar.gz" --strip-components=1 -C "my tools"
try "$work/my tools" "$work/from-wheel"

echo "== from the .deb, with the wheel"
mkdir -p root/var/lib/dpkg
dpkg=(dpkg --root="$work/root" --log=/dev/null --force-not-root --force-bad-path)
"${dpkg[@]}" --install "$dist/playpen_${version}_$arch.deb" >/dev/null
try "$work/root/usr" "$work/from-wheel"
"${dpkg[@]}" --purge playpen >/dev/null
[ ! -e root/usr ] || left_nothing root/usr

echo "== from a git URL"
# Of the files as they are now, committed or not.
git init -q --bare origin.git
snapshot=(git -C "$top" --git-dir="$work/origin.git" --work-tree="$top" -c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false)
"${snapshot[@]}" add -A
GIT_COMMITTER_DATE="@${SOURCE_DATE_EPOCH:-$(git -C "$top" log -1 --format=%ct 2>/dev/null || echo 315532800)} +0000" "${snapshot[@]}" commit -qm "All"
(umask 077 && git clone -q "file://$work/origin.git" "a clone")
make -s -C "a clone" install SUDO_USER= DESTDIR="$work/staged" PREFIX=/opt/playpen
rm -r "a clone/bin"
pip_install "git+file://$work/origin.git#subdirectory=python" from-git
try "$work/staged/opt/playpen" "$work/from-git"
touch staged/opt/playpen/lib/playpen/theirs
make -s -C "a clone" uninstall DESTDIR="$work/staged" PREFIX=/opt/playpen
rm staged/opt/playpen/lib/playpen/theirs || fail "removing it took a file that is not ours"
left_nothing staged

echo "== built again: elsewhere, later, under another umask and time zone"
mkdir "a clone/.tools"
cp -r "$top"/.tools/flit-core==* "a clone/.tools"
(umask 077 && TZ=Asia/Tokyo make -s -C "a clone" dist PLATFORMS="${AGAIN:-linux/$arch}")
(cd "$dist" && sha256sum --check --quiet "$work/a clone/dist/SHA256SUMS") || fail "the second build differs"
echo "ok  	packaging"
