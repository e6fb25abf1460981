//go:build linux

package e2e

import (
	"strings"
	"testing"
)

// slowTee is `exec > >(tee log)`, with a tee that begins only once the script has ended.
const slowTee = `mkfifo /tmp/pipe$$
(while kill -0 $$ 2>/dev/null; do sleep 0.05; done; exec tee log) </tmp/pipe$$ &
exec >/tmp/pipe$$; rm /tmp/pipe$$; echo words; exit 3`

func TestProcessesThatRemain(t *testing.T) {
	t.Parallel()
	kinds := map[string][]string{"sandboxed": {"--on", "laptop"}, "unconfined": {"--on", "laptop", "--unconfined"}}
	for name, flags := range kinds {
		t.Run(name, func(t *testing.T) {
			r, _ := served(t)
			r.join("laptop").start("--allow-unconfined")

			finished := r.sh(slowTee, flags...).exits(3).prints("words\n")
			log := r.read("playpen-out/last/log")
			if log != "words\n" || strings.Contains(finished.stderr.String(), "killed") {
				t.Errorf("the log has %q, and stderr %q", log, &finished.stderr)
			}

			n := aeon()
			r.sh("sleep "+n+" & setsid sleep "+n+" & exit 0", flags...).exits(0).
				says("killed 2 processes that were still running after the job ended (sleep)")
			if running(n) {
				t.Error("a process survived")
			}

			// The timeout falls while the runner waits for sleep. The script itself ended in time.
			r.sh("sleep "+n+" & exit 0", append(flags, "--timeout", "1")...).exits(0).says("killed 1 process")
		})
	}
}
