package invitation

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"playpen/storage"
)

// script goes to sh in single quotes, so that it means the same pasted into bash, zsh or
// fish, and its exit closes no terminal. So it must hold no single quote or backslash.
// head caps what a stranger on the network could have it write. BusyBox's wget has no -V,
// and in Debian's build it crashes on -T. uname describes only the kernel, which on Raspberry Pi OS
// may be 64-bit under 32-bit programs.
const script = `
	no() { echo "playpen: $*" >&2; exit 1; };
	has() { command -v $1 >/dev/null; };
	tidy() { rm -r "$d"; };
	[ "$(getconf LONG_BIT 2>/dev/null)" != 32 ] ||
		no "this system is 32-bit, whatever its kernel is; install a 64-bit one";
	case $(uname -sm) in {cases} *) no "the host has no runner for $(uname -sm)";; esac;
	if has curl; then get="curl -fgsS --connect-timeout 5 -m 900";
	elif wget -V >/dev/null 2>&1; then get="wget -qO- -T 15 -t 1";
	elif has wget; then get="wget -qO-";
	else no "install curl or wget, and paste again"; fi;
	d=$(mktemp -d) && cd "$d" && d=$PWD || exit;
	trap tidy EXIT;
	unset http_proxy all_proxy ALL_PROXY;
	e="no download; check that playpen invite is waiting, and that the firewall lets port {port} through";
	for h in {hosts}; do
		$get "http://$h:{port}{path}$a" | head -c $n >r;
		[ "$(sha256sum <r)" = "$s  -" ] && e= && break;
		[ -s r ] && e="the download has the wrong SHA-256 and was not run; paste again";
	done;
	[ -z "$e" ] || no "$e";
	chmod +x r;
	[ -x r ] || no "nothing can run in $d; export TMPDIR=~ and paste again";
	c="./r join --install {token}";
	if [ $(id -u) = 0 ]; then $c; elif has sudo && sudo true; then sudo $c; else su root -c "$c"; fi`

// machines has a pattern for what `uname -sm` prints on each architecture.
var machines = map[string]string{"amd64": "Linux?x86_64", "arm64": "Linux?aarch64"}

// Line returns the command that fetches the machine's runner from the first of hosts
// that has it, checks it, and joins with token. The token is not sent over HTTP.
func (d *Download) Line(hosts []string, token string) string {
	var cases, words []string
	for _, arch := range slices.Sorted(maps.Keys(d.runners)) {
		ref := storage.RefOf(d.runners[arch])
		cases = append(cases, fmt.Sprintf("%s) a=%s n=%d s=%s;;", machines[arch], arch, ref.Size, ref.Digest))
	}
	for _, host := range hosts {
		// A zone is this computer's name for a network, and the one part that may hold any character.
		host, _, _ = strings.Cut(host, "%")
		words = append(words, `"`+strings.TrimSuffix(net.JoinHostPort(host, ""), ":")+`"`)
	}
	return "sh -c '" + strings.NewReplacer(
		"{cases}", strings.Join(cases, " "), "{hosts}", strings.Join(words, " "),
		"{port}", strconv.Itoa(d.Port()), "{path}", pathPrefix, "{token}", token,
	).Replace(oneLine(script)) + "'"
}

func oneLine(s string) string {
	return strings.TrimSpace(strings.NewReplacer("\n", " ", "\t", "").Replace(s))
}
