//go:build linux

package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"playpen/internal/cli/home"
)

// TestTranscripts runs testdata/*.txtar. Besides the usual commands they have:
//
//	connect          start the host, and a machine named laptop
//	status N CMD…    run CMD, which must exit with N
//	occupy N         listen on $PORT+N
func TestTranscripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			r := &rig{t: t, dir: env.WorkDir, home: home.Host(filepath.Join(env.WorkDir, ".host")), port: freePorts(t)}
			env.Values["rig"] = r
			env.Setenv("PATH", bin+":"+os.Getenv("PATH"))
			env.Setenv("PLAYPEN_HOME", string(r.home))
			env.Setenv("PLAYPEN_RUNNER_HOME", string(r.machine("laptop").home))
			env.Setenv("PORT", strconv.Itoa(r.port))
			env.Defer(func() { stopOnDemand(t, r.home) })
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"connect": func(ts *testscript.TestScript, _ bool, _ []string) {
				r := ts.Value("rig").(*rig)
				r.init()
				ts.Defer(r.serve().kill)
				ts.Defer(r.join("laptop").start().runner.kill)
			},
			"status": func(ts *testscript.TestScript, _ bool, args []string) {
				if err := ts.Exec(args[1], args[2:]...); fmt.Sprint(err) != "exit status "+args[0] {
					ts.Fatalf("got %v, want exit status %s", err, args[0])
				}
			},
			"occupy": func(ts *testscript.TestScript, _ bool, args []string) {
				offset, _ := strconv.Atoi(args[0])
				l, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", ts.Value("rig").(*rig).port+offset))
				ts.Check(err)
				ts.Defer(func() { l.Close() })
			},
		},
	})
}
