#!/usr/bin/env bash
# Builds the release into DIR: dist.sh DIR [OS/ARCH]…
# The same commit and tools give the same bytes, whoever builds it, wherever and whenever.
set -euo pipefail
umask 022
out=$(realpath -m "$1")
shift
cd "$(dirname "$0")/.."

go=${GO:-go} python=${PYTHON:-python3}
version=$(sed -n 's/^var release = "\(.*\)"$/\1/p' internal/protocol/version/version.go)
# Without git, the first day that a wheel can carry.
: "${SOURCE_DATE_EPOCH:=$(git log -1 --format=%ct 2>/dev/null || echo 315532800)}"
export SOURCE_DATE_EPOCH LC_ALL=C TZ=UTC CGO_ENABLED=0 GOFLAGS=-buildvcs=false GOAMD64=v1 GOARM64=v8.0
unset TAR_OPTIONS GZIP
if ! tar --version | grep -q GNU || ! command -v dpkg-deb >/dev/null; then
	echo "this needs GNU tar and dpkg-deb; run it on Debian, or use \`make install\`" >&2
	exit 1
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/release"

# compile OS ARCH FOLDER PROGRAM… leaves each program under the name of its package.
compile() {
	GOOS=$1 GOARCH=$2 "$go" build -trimpath -tags urfave_cli_no_docs -ldflags='-s -w' -o "$3/" "${@:4}"
}

# The licences of Go and of the modules that are linked in, which ask to travel with the programs.
notices() {
	{
		echo "Go $("$go" env GOROOT)"
		GOOS=$1 GOARCH=$2 "$go" list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/...
		GOOS=linux "$go" list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/runner
	} | sort -u | while read -r module dir; do
		printf '\n==== %s\n\n' "$module"
		find "$dir/" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) -print0 | sort -z | xargs -0r cat
	done
}

# stage OS ARCH PREFIX
stage() {
	local built=$work/built-$1-$2 arch program
	compile "$1" "$2" "$built" ./cmd/playpen ./cmd/serve ./cmd/reimage
	for program in serve reimage; do mv "$built/$program" "$built/playpen-$program"; done
	[ -e "$work/runner-$1-$2" ] || compile "$1" "$2" "$work/runner-$1-$2" ./cmd/runner
	cp "$work/runner-$1-$2/runner" "$built/playpen-runner"
	for arch in amd64 arm64; do
		[ "$1/$2" = "linux/$arch" ] || cp "$work/runner-linux-$arch/runner" "$built/playpen-runner-linux-$arch"
	done
	sh packaging/files.sh install "$3" "$built"
	notices "$1" "$2" >"$3/share/doc/playpen/THIRD-PARTY"
	rm -r "$built"
}

# It lists no folders, so that unpacking it over a prefix leaves their modes and owners alone.
tarball() {
	(cd "$work" && find "$1" -type f -print0 | sort -z |
		tar --create --null --files-from=- --format=ustar --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH") |
		gzip -n >"$work/release/$1.tar.gz"
}

# deb ARCH TREE
deb() {
	local root=$work/deb-$1
	mkdir -p "$root/DEBIAN"
	cp -al "$2" "$root/usr"
	mv "$root/usr/share/zsh/site-functions" "$root/usr/share/zsh/vendor-completions"
	cp LICENSE "$root/usr/share/doc/playpen/copyright"
	sed "s/@VERSION@/$version/; s/@ARCH@/$1/; s/@SIZE@/$(find "$root/usr" -type f -printf '%s\n' | awk '{ n += $1 } END { print int(n / 1024) }')/" \
		packaging/control >"$root/DEBIAN/control"
	(cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum) >"$root/DEBIAN/md5sums"
	chmod -R u=rwX,go=rX,g-s "$root"
	find "$root" -exec touch -d "@$SOURCE_DATE_EPOCH" {} +
	dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$work/release/playpen_${version}_$1.deb" >/dev/null
}

package() {
	local name=playpen-$version-$1-$2
	stage "$1" "$2" "$work/$name"
	tarball "$name"
	[ "$1" != linux ] || deb "$2" "$work/$name"
}

wheel() {
	local flit
	flit=$(grep '^flit-core==' python/requirements.txt)
	[ -d ".tools/$flit" ] || "$python" -m pip install -q --disable-pip-version-check --root-user-action=ignore --no-compile --target ".tools/$flit" "$flit"
	PYTHONPATH=.tools/$flit "$python" -B -m flit_core.wheel --outdir "$work/release" python >/dev/null
}

for arch in amd64 arm64; do
	compile linux "$arch" "$work/runner-linux-$arch" ./cmd/runner
done
jobs=()
for platform in "$@"; do
	package "${platform%/*}" "${platform#*/}" &
	jobs+=($!)
done
wheel &
failed=0
for job in "${jobs[@]}" $!; do wait "$job" || failed=1; done
[ "$failed" = 0 ]

(cd "$work/release" && sha256sum playpen* >SHA256SUMS && chmod 644 ./*)
mkdir -p "$out"
rm -f "$out"/playpen[-_][0-9]*
mv "$work"/release/* "$out"
cat "$out/SHA256SUMS"
