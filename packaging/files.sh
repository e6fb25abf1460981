#!/bin/sh
# Puts Playpen's files under a prefix, or takes them away. Every package has this layout.
#
#   files.sh install PREFIX BUILT    BUILT is a folder as `make build` leaves bin/
#   files.sh uninstall PREFIX
set -eu
umask 022
top=$(cd "$(dirname "$0")/.." && pwd)
action=$1 prefix=$2 built=${3:-}

put() { # MODE SOURCE DEST
	if [ "$action" = uninstall ]; then
		rm -f "$prefix/$3"
		return
	fi
	mkdir -p "$(dirname "$prefix/$3")"
	# By a rename, so that a program that is running, or starts just now, is never half there.
	install -m "$1" "$2" "$prefix/$3.new"
	mv -f "$prefix/$3.new" "$prefix/$3"
}

if [ "$action" = install ]; then
	if [ ! -x "$built/playpen" ]; then
		echo "nothing is built in $built; run \`make build\` first, without sudo" >&2
		exit 1
	fi
	if ! mkdir -p "$prefix/bin" || [ ! -w "$prefix/bin" ]; then
		echo "cannot write to $prefix; use sudo, or \`make install PREFIX=~/.local\`" >&2
		exit 1
	fi
fi

completion=$top/internal/cli/console/completion
for program in playpen playpen-serve playpen-runner playpen-reimage; do
	put 755 "$built/$program" "bin/$program"
	put 644 "$completion/playpen.bash" "share/bash-completion/completions/$program"
	put 644 "$completion/playpen.fish" "share/fish/vendor_completions.d/$program.fish"
done
put 644 "$completion/playpen.zsh" share/zsh/site-functions/_playpen

# The runner of the host's own platform is bin/playpen-runner.
for runner in playpen-runner-linux-amd64 playpen-runner-linux-arm64; do
	if [ -e "$built/$runner" ]; then
		put 755 "$built/$runner" "lib/playpen/$runner"
	else
		rm -f "$prefix/lib/playpen/$runner"
	fi
done

# An earlier version's pages may have had other names.
rm -rf "$prefix/share/doc/playpen/docs"
# The pages keep their folders, so that the links between them and to the examples work.
(cd "$top" && find LICENSE README.md CHANGELOG.md CONTRIBUTING.md docs examples -type f ! -name '.*' ! -name '*.pyc') |
	while read -r page; do
		put 644 "$top/$page" "share/doc/playpen/$page"
	done

if [ "$action" = uninstall ]; then
	rm -rf "$prefix/share/doc/playpen"
	rmdir "$prefix/lib/playpen" 2>/dev/null || : # Under a prefix such as ~, it may hold the user's own files.
fi
