package mcp

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"playpen/internal/operator/agent"
	"playpen/internal/operator/client"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/version"
)

// tools returns a server with all tools, whose calls are cancelled when life ends.
func (s *server) tools(life context.Context) *sdk.Server {
	m := sdk.NewServer(&sdk.Implementation{Name: "playpen", Version: version.String()}, nil)
	m.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
		// The SDK waits for the calls in progress when it is told to stop.
		return func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(life, cancel)()
			return next(ctx, method, req)
		}
	})
	acts := func(name, description string) *sdk.Tool { return &sdk.Tool{Name: name, Description: description} }
	reads := func(name, description string) *sdk.Tool {
		readOnly := &sdk.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)}
		return &sdk.Tool{Name: name, Description: description, Annotations: readOnly}
	}
	sdk.AddTool(m, acts("run_code", s.describeRun()), s.runCode)
	sdk.AddTool(m, reads("read_output", "Read a file that a run brought back, or its stdout or stderr, a page at a time. "+
		"With neither path nor stream, list its files."), s.readOutput)
	sdk.AddTool(m, reads("list_runs", "List the runs and background commands of this session, newest first."), s.listRuns)
	sdk.AddTool(m, acts("reset_workspace", "Delete the workspace, with all your changes, variables, processes and "+
		"installed packages. The next call starts afresh."), s.resetWorkspace)

	sdk.AddTool(m, reads("read_file", "Read a text file in the sandbox a page at a time, or look at a PNG or JPEG."),
		s.readFile)
	sdk.AddTool(m, acts("write_file", "Make or replace a text file in the sandbox, and any folders above it."),
		s.writeFile)
	sdk.AddTool(m, acts("edit_file", "Replace exact text in a file in the sandbox."), s.editFile)

	sdk.AddTool(m, acts("start_command", "Start a bash command line in the background, such as a server or a long build. "+
		"It runs until it ends, you stop it, or "+agent.BackgroundTimeout+" have passed."), s.startCommand)
	sdk.AddTool(m, reads("read_command", "Show whether a background command has ended, and what it has printed "+
		"since you last asked."), s.readCommand)
	sdk.AddTool(m, acts("stop_command", "Kill a background command and all that it has started."), s.stopCommand)

	if s.From != "" {
		sdk.AddTool(m, reads("show_diff", "Show your changes to the user's folder as a unified diff, a page at a time. "+
			"When you have finished, tell the user this: "+s.howToReview()+"."), s.showDiff)
	}
	return m
}

func (s *server) howToReview() string {
	return fmt.Sprintf("the changes stay in the workspace %[1]s; "+
		"review them with `playpen diff %[1]s`, and take them with `playpen apply %[1]s`", s.session.Workspace)
}

func (s *server) describeRun() string {
	about := "Run Python or shell code in a sandbox. Each call starts in /work. " +
		"Files, installed packages and background processes last. " +
		"Python runs as in a notebook: its variables last too, and the value of a last expression is shown. " +
		"New and changed files come back, and PNG, JPEG and matplotlib's figures as images. " +
		"There is no network unless these settings, which you cannot change, allow it: " + describePolicy(s.Policy) + "."
	if s.From != "" {
		about += " /work is a copy of the user's folder " + s.From + ", and only the user can take your changes into that."
	}
	if len(s.folders) > 0 {
		about += " Files may come from: " + s.folders.String() + "."
	}
	return about
}

// describePolicy returns the settings that are not at their defaults, and the timeout.
func describePolicy(p client.Policy) string {
	p.Timeout = cmp.Or(p.Timeout, text.Duration(job.DefaultTimeout))
	var words []string
	for _, setting := range [][2]string{
		{"on", p.On}, {"timeout", p.Timeout}, {"memory", p.Memory}, {"cpus", p.CPUs}, {"pids", p.Pids}, {"disk", p.Disk},
		{"net", p.Net}, {"allow", strings.Join(p.Allow, ",")}, {"wheels", p.Wheels}, {"container", p.Container},
		{"host-port", strings.Join(p.HostPorts, ",")}, {"secret", strings.Join(p.Secrets, ",")},
	} {
		if setting[1] != "" {
			words = append(words, "--"+setting[0]+"="+setting[1])
		}
	}
	if len(p.Secrets) > 0 {
		words = append(words, "(a secret's variable holds a placeholder, which works as the key in requests to its host)")
	}
	return strings.Join(words, " ")
}
