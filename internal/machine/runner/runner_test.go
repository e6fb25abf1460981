//go:build linux

package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"playpen/internal/machine/sandbox"
	"playpen/internal/machine/uplink"
	"playpen/internal/machine/workdir"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/tree"
)

func TestMain(m *testing.M) {
	sandbox.Init()
	os.Exit(m.Run())
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newSigner(t *testing.T) *signing.Signer {
	key, err := signing.GenerateKey()
	check(t, err)
	signer, err := signing.NewSigner(key)
	check(t, err)
	return signer
}

// script returns a program whose one file has that text, and all of its content.
func script(t *testing.T, text string) (job.Program, [][]byte) {
	ref := storage.RefOf([]byte(text))
	index, err := tree.New([]tree.Entry{{Path: "main.sh", Kind: tree.File, Content: ref}})
	check(t, err)
	encoded, err := index.Encode()
	check(t, err)
	return job.Program{
		Index: storage.RefOf(encoded), Entry: job.Entry{Path: "main.sh", Digest: ref.Digest},
		Command: []string{"sh", "main.sh"}, Limits: job.Limits{TimeoutMS: 60_000},
	}, [][]byte{encoded, []byte(text)}
}

func TestOnlyAJobSignedForThisRunAndMachineIsAccepted(t *testing.T) {
	trusted, id := newSigner(t), job.NewID()
	program, _ := script(t, "true")
	o := Options{Identity: uplink.Identity{Name: "laptop"}}
	for _, c := range []struct {
		signer  *signing.Signer
		job     job.Job
		refusal string
	}{
		{trusted, job.Job{ID: id}, ""},
		{newSigner(t), job.Job{ID: id}, "playpen invite --replace"},
		{trusted, job.Job{ID: job.NewID()}, "signed as run"},
		{trusted, job.Job{ID: id, Place: job.Place{Machine: "other"}}, "another machine"},
		{trusted, job.Job{ID: id, Place: job.Place{Machine: "laptop", Unconfined: true}}, "--allow-unconfined"},
	} {
		c.job.Program = program
		bundle, _, err := c.signer.Sign(c.job)
		check(t, err)
		_, err = o.verify(wire.Message{Run: id, Data: bundle}, []signing.PublicKey{trusted.Public()})
		if (err == nil) != (c.refusal == "") || !strings.Contains(fmt.Sprint(err), c.refusal) {
			t.Errorf("got %v, and not %q", err, c.refusal)
		}
	}
}

func TestPrebuiltServesOneMatchingJob(t *testing.T) {
	p, err := openParts(Options{Dir: t.TempDir(), Logf: t.Logf}, "")
	check(t, err)
	b := &prebuilder{parts: p}
	defer b.work.Wait()
	program, content := script(t, "exit 7")
	take := func(o order, spec sandbox.Spec) (*sandbox.Sandbox, *workdir.Dir) {
		o.Program = program
		b.build(t.Context(), sandbox.Spec{}, new(tree.Index), nil)
		return b.take(t.Context(), o, spec, p.cache.Source(nil, content))
	}
	if box, _ := take(order{}, sandbox.Spec{Resources: job.Resources{Pids: 50}}); box != nil {
		t.Error("a job with other limits got it")
	}
	if box, _ := take(order{job.Job{Stdin: storage.Ref{Size: 1}}}, sandbox.Spec{}); box != nil {
		t.Error("a job with stdin got it")
	}
	box, dir := take(order{}, sandbox.Spec{})
	if box == nil || b.next.Load() != nil {
		t.Fatal("a matching job did not get it, or it is still on offer")
	}
	defer p.folders.Discard(dir)
	defer box.Close()
	command := sandbox.Command{Invocation: sandbox.Invocation{Args: program.Command}, Timeout: time.Minute}
	result, err := box.Exec(t.Context(), command)
	if err != nil || result.Status != 7 {
		t.Errorf("the job's script ended with %+v, %v", result, err)
	}
}

func TestOutcomeNamesWhatEndedTheJob(t *testing.T) {
	for _, c := range []struct {
		stoppedBy, err error
		keyboard       bool
		want           job.State
	}{
		{nil, sandbox.ErrTimedOut, false, job.TimedOut},
		{nil, errors.New("the sandbox died"), false, job.Failed},
		{errCancelled, errCancelled, false, job.Cancelled},
		{context.Canceled, context.Canceled, false, job.Lost},
		{context.Canceled, context.Canceled, true, job.Cancelled},
	} {
		task := newTask(t.Context(), "")
		task.keyboard = c.keyboard
		if c.stoppedBy != nil {
			task.stop(c.stoppedBy)
		}
		if got := task.outcome(sandbox.Exit{}, c.err, "laptop"); got.State != c.want {
			t.Errorf("%+v: %+v", c, got)
		}
	}
}

func TestTaskSetIsBoundedAndCancelsByID(t *testing.T) {
	var s taskSet
	for i := range maxTasks + 1 {
		if added := s.add(newTask(t.Context(), fmt.Sprint(i))); added != (i < maxTasks) {
			t.Fatalf("task %d was added: %t", i, added)
		}
	}
	s.cancel("1")
	if s.tasks[0].ctx.Err() != nil || !errors.Is(context.Cause(s.tasks[1].ctx), errCancelled) {
		t.Error("the wrong task was cancelled")
	}
}
