package stdio

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"playpen/internal/operator/agent"
	"playpen/internal/operator/client"
	"playpen/internal/operator/source"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/text"
)

// liveParams holds the further parameters of the methods of a live workspace.
type liveParams struct {
	// Path is in the workspace. It is a command's folder, or the file to use.
	Path string `json:"path"`
	// Paths choose among the changes to apply.
	Paths        []string `json:"paths"`
	Source       string   `json:"source"`
	WritableRoot bool     `json:"writable_root"`
	Code         []byte   `json:"code"`
	Fresh        bool     `json:"fresh"`
	Background   bool     `json:"detach"`
	// Streams asks for the output as it comes.
	Streams   bool   `json:"streams"`
	Port      uint16 `json:"port"`
	LocalPort uint16 `json:"local_port"`
}

// carryOutLive carries out a method of a live workspace. Most have the name of their action.
func (c *call) carryOutLive(ctx context.Context, waiting agent.Call, method string, p params) (any, error) {
	r := p.Request
	r.Live = job.Live{Action: job.Action(method), Path: p.Path, WritableRoot: p.WritableRoot, Fresh: p.Fresh, Port: p.Port}
	if p.SendOut && len(r.Collect) == 0 {
		r.Collect = []string{"*"}
	}
	collects := r.Live.Action == job.ActionCell || len(r.Collect) > 0
	r.Nowhere = !collects || p.SendOut // A work_dir lands the outputs itself.
	if p.Streams {
		r.OnOutput = func(stream job.Stream, data []byte) {
			c.send("output", map[string]any{"stream": stream.String(), "data": data})
		}
	}
	switch method {
	case "start":
		_, err := source.Start(ctx, c.client, r, p.Source, c.note)
		return nil, err
	case "stop":
		c.sessions.Delete(r.Workspace)
		return nil, c.client.StopWorkspace(ctx, r.Workspace)
	case "describe":
		return c.describe(r.Workspace)
	case "exec", "cell":
		return c.command(ctx, waiting, r, p)
	case "show_run":
		return c.show(ctx, p.RunID)
	case "forward":
		return nil, c.forward(ctx, r, p.LocalPort)
	case "count_changes":
		return c.countChanges(ctx, r)
	case "diff", "apply":
		return c.useSource(ctx, r, method, p.Paths)
	}
	if !r.Live.Action.IsCopy() {
		return nil, fmt.Errorf("there is no method %q; upgrade the playpen program", method)
	}
	return c.useFiles(ctx, waiting, r, p.SendOut)
}

func (c *call) note(line string) { c.send("note", text.Line(line)) }

// describe says whether a workspace is there, and whether it is live.
func (c *call) describe(name string) (map[string]bool, error) {
	w, err := c.client.FindWorkspace(name)
	if refusal.IsWorkspaceGone(err) {
		return map[string]bool{"exists": false, "live": false}, nil
	}
	exists := w.Destroyed == ""
	return map[string]bool{"exists": exists, "live": exists && w.Live != nil}, err
}

// runInWorkspace is waiting.Run, but it takes a run that has ended with its workspace for an error.
func (c *call) runInWorkspace(ctx context.Context, waiting agent.Call, r client.Request) (*client.Result, error) {
	result, err := waiting.Run(ctx, r)
	if err != nil || ctx.Err() != nil || result.Run.State != job.Cancelled && result.Run.State != job.Lost {
		return result, err
	}
	w, err := c.client.FindWorkspace(r.Workspace)
	switch {
	case refusal.IsWorkspaceGone(err), err == nil && w.Workspace != result.Run.Workspace:
		return nil, refusal.WorkspaceRemoved.With(refusal.Fields{"workspace": r.Workspace})
	case w.Destroyed != "":
		return nil, refusal.WorkspaceDestroyed.With(refusal.Fields{"workspace": w.Name, "reason": w.Destroyed})
	}
	return result, nil
}

func (c *call) command(ctx context.Context, waiting agent.Call, r client.Request, p params) (any, error) {
	if r.Live.Action == job.ActionCell {
		r.Target, r.Stdin = "-", bytes.NewReader(p.Code)
	}
	if r.Detach = p.Background; r.Detach {
		d, err := c.client.Prepare(ctx, r)
		if err != nil {
			return nil, agent.NotRun(err)
		}
		defer d.Close()
		f, err := c.client.Submit(ctx, d, nil)
		if err != nil {
			return nil, agent.NotRun(err)
		}
		f.Release()
		return f.ID, nil
	}
	result, err := c.runInWorkspace(ctx, waiting, r)
	if err != nil {
		return nil, err
	}
	if p.SendOut {
		if err := agent.WorkDir(p.Out).Land(ctx, c.client, result); err != nil {
			c.note(err.Error())
		}
	}
	return c.withWords(result), nil
}

// A wordedReport is a command's report, with what an adapter may give to a model.
type wordedReport struct {
	client.Report
	// Answer is the output with the advice. Advice is only what the output would not tell.
	Answer string `json:"answer"`
	Advice string `json:"advice"`
}

func (c *call) withWords(result *client.Result) wordedReport {
	var policy client.Policy
	if w, err := c.client.FindWorkspace(result.Run.Workspace.Name); err == nil && w.Live != nil {
		policy.Allow = w.Live.Policy.Network.Allow
		if w.Live.Policy.Network.Internet {
			policy.Net = "internet"
		}
	}
	var answer agent.Answer
	withoutValue := *result // An adapter shows a cell's value by itself.
	withoutValue.Outputs.Value = nil
	answer.AddRun(&withoutValue, policy)
	return wordedReport{result.Report(), answer.Text("", "print less, or write it to a file"), answer.Advice()}
}

func (c *call) show(ctx context.Context, id string) (client.Report, error) {
	run, err := c.client.Find(id)
	if err != nil {
		return client.Report{}, err
	}
	return c.client.Show(ctx, run, true)
}

// useFiles carries out an action that only uses files. A copy's local side is the request's Target.
// With toWorkDir, what the action has changed lands in the request's Out.
func (c *call) useFiles(
	ctx context.Context, waiting agent.Call, r client.Request, toWorkDir bool,
) (answer any, _ error) {
	result, err := c.runInWorkspace(ctx, waiting, r)
	if err != nil {
		return nil, err
	}
	failure := result.FileFailure() // A file that cannot land has been written all the same.
	if toWorkDir {
		err := agent.WorkDir(r.Out).Land(ctx, c.client, result)
		if err := cmp.Or(err, result.Err, result.Incomplete); err != nil {
			c.note(err.Error())
		}
	}
	if failure != nil {
		return nil, failure
	}
	for _, line := range result.Notes {
		c.note(line)
	}
	switch r.Live.Action {
	case job.ActionGet:
		return nil, client.SaveCopy(ctx, c.client, result, r.Target, io.Discard)
	case job.ActionRead:
		return c.client.ReadOutput(ctx, result)
	case job.ActionStat:
		answer = new(job.FileInfo)
	case job.ActionList:
		return c.client.ReadListing(ctx, result)
	default:
		return nil, nil
	}
	return answer, c.client.ReadAnswer(ctx, result, answer)
}

// useSource returns the text of a diff, or the paths that it has applied. The caller stands for the user.
func (c *call) useSource(ctx context.Context, r client.Request, method string, paths []string) (any, error) {
	from, err := source.Open(ctx, c.client, r, c.note)
	if err != nil {
		return nil, err
	}
	defer from.Close()
	if method == "diff" || !from.HasShown() {
		d, err := from.Diff(ctx)
		if err != nil {
			return nil, err
		}
		var patch string
		if method == "diff" {
			patch, err = d.Text(ctx, false)
		}
		if err == nil {
			err = from.Remember(d)
		}
		if err != nil || method == "diff" {
			return patch, err
		}
	}
	plan, err := from.Plan(ctx, paths)
	if err != nil {
		return nil, err
	}
	defer plan.Close()
	applied := []string{}
	for _, change := range plan.Changes {
		applied = append(applied, change.Path)
	}
	return applied, plan.Apply(ctx)
}

// countChanges returns how many files differ from the source. Nobody has seen them, so none can be applied by this.
func (c *call) countChanges(ctx context.Context, r client.Request) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second) // A machine that is away must not hold up a removal for long.
	defer cancel()
	from, err := source.Open(ctx, c.client, r, nil)
	if err != nil {
		return 0, err
	}
	defer from.Close()
	d, err := from.Diff(ctx)
	return len(d.Changes), err
}

// forward sends the address on which it listens, and goes on until it is cancelled.
func (c *call) forward(ctx context.Context, r client.Request, localPort uint16) error {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(localPort)})
	if err != nil {
		return fmt.Errorf("%w; leave local_port out to get a free one", err)
	}
	defer l.Close()
	stream, err := client.OpenStream(ctx, c.client, r, io.Discard, nil)
	if err != nil {
		return err
	}
	go stream.Forward(l, func(string) {})
	c.send("address", l.Addr().String())
	select {
	case <-ctx.Done():
	case <-stream.Ended():
	}
	l.Close()
	run, err := stream.End()
	if ctx.Err() != nil {
		return nil
	}
	return cmp.Or(err, errors.New("forwarding has ended: "+cmp.Or(run.Outcome.Error, "the connection was cut")))
}
