//go:build linux

package live

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"playpen/internal/machine/sandbox"
	"playpen/internal/machine/sandbox/limit"
	"playpen/internal/machine/workdir"
	"playpen/internal/protocol/job"
)

func TestMain(m *testing.M) {
	sandbox.Init()
	os.Exit(m.Run())
}

func TestWorkspacesTogetherAreHeldToABudget(t *testing.T) {
	folders, err := workdir.Open(t.TempDir(), t.Logf)
	if err != nil {
		t.Fatal(err)
	}
	set, factory := NewSet(folders, 3, func() {}), sandbox.NewFactory(nil, "", t.Logf)
	defer set.Close()
	build := func(policy job.LivePolicy, folders sandbox.Folders) (*sandbox.Sandbox, func(), error) {
		box, err := factory.New(sandbox.Spec{Folders: folders, Resources: policy.Resources, Live: true})
		return box, func() {}, err
	}
	set.KeepOnly(map[string]int{"20M": 1, "50M": 1, "30M": 1})
	boxes := map[string]*sandbox.Sandbox{}
	for _, size := range []string{"20M", "50M", "30M"} {
		j := job.Job{Live: job.Live{Action: job.ActionStart, Start: 1}}
		j.Workspace.ID, j.Limits.Memory = size, 64<<20
		session, err := set.Open(t.Context(), j, true, build)
		if err != nil {
			t.Fatal(err)
		}
		boxes[size] = session.box
		// The byte that head reads shows that dd has filled its buffer. It then waits to write the rest.
		hold := sandbox.Command{Timeout: time.Minute}
		hold.Args = []string{"sh", "-c", "dd if=/dev/zero bs=" + size + " count=1 | { head -c 1; : >full; sleep 600; } &" +
			"until [ -e full ]; do sleep 0.01; done"}
		if result, err := session.box.Exec(t.Context(), hold); err != nil || result.Status != 0 {
			t.Fatal(result, err)
		}
	}

	holdTo(200<<20, set.all())
	if err := boxes["50M"].Err(); err != nil {
		t.Fatalf("within the budget: %v", err)
	}
	for range 2 { // The second finds the rest within the budget.
		holdTo(80<<20, set.all())
	}
	breach, passed := errors.AsType[*limit.Breach](boxes["50M"].Err())
	if !passed || !strings.Contains(breach.Error(), "together") || boxes["20M"].Err() != nil || boxes["30M"].Err() != nil {
		t.Errorf("the largest: %v; the others: %v, %v", boxes["50M"].Err(), boxes["20M"].Err(), boxes["30M"].Err())
	}
}
