package stdio

import (
	"context"
	"errors"
	"time"

	"playpen/internal/operator/agent"
	"playpen/internal/operator/client"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/text"
	"playpen/storage"
)

// params holds the parameters of all methods.
type params struct {
	client.Request
	// Patience is in seconds.
	Patience float64 `json:"patience"`
	// Blocks holds one block in place of the Target, for "run", or all those of a turn, for "execute".
	Blocks []agent.RawBlock `json:"blocks"`
	// SendOut says that Out is a work_dir, and Ask that each block needs approval.
	SendOut  bool         `json:"send_out"`
	Stateful bool         `json:"stateful"`
	Ask      bool         `json:"ask"`
	Learned  agent.Memory `json:"memory_of_session"`
	RunID    string       `json:"run_id"`
	// EndsWithPython says that the workspace's processes must not outlast our Python.
	EndsWithPython bool `json:"ends_with_python"`
	liveParams
}

func (c *call) carryOut(ctx context.Context, r request) (any, error) {
	var p params
	if r.Version != version || storage.DecodeStrict(r.Params, &p) != nil {
		return nil, errors.New("the Python package and the playpen program do not fit; install both from the same source")
	}
	waiting := agent.Call{
		Client:    c.client,
		Patience:  time.Duration(min(p.Patience, job.MaxTimeout.Seconds()) * float64(time.Second)),
		Submitted: func(id string) { c.send("submitted", id) },
	}
	session := &agent.Session{Call: waiting, Policy: p.Policy, Workspace: p.Workspace, Memory: p.Learned}
	session.Stateful = p.Stateful
	if p.EndsWithPython {
		c.sessions.Store(p.Workspace, nil)
	}
	switch r.Method {
	case "run":
		return run(ctx, waiting, p)
	case "execute":
		return c.execute(ctx, session, p), nil
	case "remove_workspace":
		c.sessions.Delete(p.Workspace)
		return nil, session.Reset(ctx)
	case "send_work_dir":
		return nil, session.SendChanges(ctx, agent.WorkDir(p.Out), c.note)
	case "check_work_dir":
		return nil, agent.CheckWorkDir(p.Out, c.client.Home)
	case "cancel_run":
		return nil, c.client.Socket.Cancel(ctx, p.RunID)
	}
	return c.carryOutLive(ctx, waiting, r.Method, p)
}

func run(ctx context.Context, waiting agent.Call, p params) (report client.Report, err error) {
	var result *client.Result
	if len(p.Blocks) == 0 {
		result, err = waiting.Run(ctx, p.Request)
	} else {
		var b agent.Block
		if b, err = agent.ParseBlock(string(p.Blocks[0].Code), p.Blocks[0].Language); err == nil {
			result, err = b.Run(ctx, waiting, p.Request)
		}
	}
	if err != nil {
		return report, err
	}
	return result.Report(), nil
}

func (c *call) execute(ctx context.Context, session *agent.Session, p params) map[string]any {
	approve := func(b agent.Block) bool {
		if !p.Ask {
			return true
		}
		c.send("approve", b)
		select {
		case approved := <-c.verdicts:
			return approved
		case <-ctx.Done():
			return false
		}
	}
	exitCode, output := session.Execute(ctx, agent.Turn{
		Blocks: p.Blocks, Out: p.Out, SendOut: p.SendOut,
		Approve: approve, Remember: func(m agent.Memory) { c.send("memory", m) },
	})
	return map[string]any{"exit_code": exitCode, "output": output}
}

// python words the refusals whose usual sentences name a flag or a command, for a user of Python.
var python = refusal.Wording{
	refusal.BadSetting: "{keyword}=: {problem}",
	refusal.GaveUp:     "gave up on the run after {limit}; see `playpen machines`, or raise patience=",
	refusal.ServerDown: "playpen-serve is not running; start it with `playpen-serve`, " +
		"or pass local=True to run on this computer",
	refusal.LocalOnly: "playpen-serve is not running for other machines; start it with `playpen-serve`, " +
		"or pass local=True to run on this computer",
	refusal.MachineOffline: "{machine} is not connected (waited {waited}); see `playpen doctor`, or raise wait=",
	refusal.NoMachine: "no machine is connected (waited {waited}); see `playpen doctor`, " +
		"add one with `playpen invite NAME`, or pass local=True",
	refusal.NothingToResume: "the workspace {workspace} was removed; call its remove() to start it afresh",
	refusal.WorkspaceDestroyed: "the workspace {workspace} is gone, with its files and packages: {reason}; " +
		"call its remove() to start it afresh",
	refusal.NothingToEnter: "there is no workspace named \"{workspace}\": it has been removed, " +
		"or has yet to be made by run() or live=True",
	refusal.NameTheMachine:     "a job with secrets= or host_ports= must name its machine; pass on= and one of {machines}",
	refusal.NotLive:            "the workspace {workspace} is not live; pass live=True, or run `playpen start`",
	refusal.NoSource:           "the workspace {workspace} was not sent a folder to compare with; pass source=",
	refusal.WorkspaceIsLocal:   "the workspace {workspace} is on this computer; pass local=True, or choose another name",
	refusal.WorkspaceElsewhere: `the workspace {workspace} is on {machine}; pass on="{machine}", or choose another name`,
}

// explain returns an error as the name of a Python exception and its message.
func explain(err error) map[string]string {
	exception := "Error"
	if failure, ok := errors.AsType[*client.FileError](err); ok {
		return map[string]string{"exception": "OSError", "errno": failure.Errno, "message": text.Line(err.Error())}
	}
	switch {
	case refusal.Is(err, refusal.Conflict, refusal.BothChanged):
		exception = "Conflict"
	case errors.As(err, new(agent.BadBlockError)):
		exception = "BadBlock"
	case refusal.IsWorkspaceGone(err), refusal.Is(err, refusal.NoSuchWorkspace):
		exception = "WorkspaceGone"
	case errors.As(err, new(agent.NotRunError)), errors.As(err, new(*refusal.Error)) && !refusal.Is(err, refusal.GaveUp):
		exception = "Refused"
	}
	return map[string]string{"exception": exception, "message": text.Line(python.Explain(err))}
}
