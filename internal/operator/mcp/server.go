// Package mcp is the front end for clients of the Model Context Protocol. The user's flags fix the policy, and no
// argument of a tool can change it.
package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sync/semaphore"

	"playpen/internal/cli/home"
	"playpen/internal/operator/agent"
	"playpen/internal/operator/client"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/version"
)

// Options are the operator's policy.
type Options struct {
	Policy client.Policy
	// Folders are where files may come from.
	Folders []string
	// Out keeps each run's outputs, under its ID. If empty, they go when the server ends.
	Out string

	// transport replaces stdin and stdout in tests.
	transport sdk.Transport
}

// These are the SDK's types for a call of a tool and for its answer.
type (
	request = sdk.CallToolRequest
	reply   = sdk.CallToolResult
)

// A server serves one client, in one workspace.
type server struct {
	Options
	folders agent.Folders

	// turn is held by whoever uses the session.
	turn    *semaphore.Weighted
	session agent.Session
	// used says that the workspace may exist.
	used bool

	mu   sync.Mutex
	runs []client.Summary
}

// Serve checks the policy, and answers on stdin and stdout until the client leaves
// or ctx ends. It then stops what is running and removes the workspace.
func Serve(ctx context.Context, c *client.Client, o Options) (err error) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // A client that dies must not orphan its job.
	if err := checkPolicy(ctx, c, o.Policy); err != nil {
		return err
	}
	s := &server{Options: o, turn: semaphore.NewWeighted(1)}
	s.session = agent.Session{
		Call: agent.Call{Client: c, Patience: agent.DefaultPatience}, Policy: o.Policy, Workspace: "mcp-" + job.NewID(),
	}
	if s.folders, err = agent.OpenFolders(o.Folders, c.Home); err != nil {
		return err
	}
	defer s.folders.Close()
	if o.Out == "" {
		if s.Out, err = os.MkdirTemp("", "playpen-mcp-"); err != nil {
			return err
		}
		defer os.RemoveAll(s.Out) //nolint:errcheck // The outputs are also in the bucket.
	} else if s.Out, err = makeOut(o.Out, c.Home); err != nil {
		return err
	}

	err = s.tools(ctx).Run(ctx, cmp.Or[sdk.Transport](o.transport, &sdk.StdioTransport{}))
	if ctx.Err() != nil {
		err = nil
	}
	ctx = context.WithoutCancel(ctx)
	_ = s.turn.Acquire(ctx, 1) // A run that was cancelled lets go within seconds.
	if s.used {
		err = errors.Join(err, s.session.Reset(ctx))
	}
	return err
}

// checkPolicy finds a mistake while the user is looking, and not at the model's first call.
func checkPolicy(ctx context.Context, c *client.Client, policy client.Policy) error {
	if err := c.Home.CheckSetUp(); err != nil && !policy.Local {
		return err
	}
	if err := c.Home.Keys().CheckUnattended(); err != nil {
		return err
	}
	nothing := client.Input{Target: "-", Stdin: strings.NewReader(""), Lang: "sh"}
	d, err := c.Prepare(ctx, client.Request{Input: nothing, Policy: policy})
	if err == nil {
		d.Close()
	}
	return err
}

func makeOut(dir string, h home.Host) (string, error) {
	if err := agent.CheckApart("--out", dir, h); err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return "", fmt.Errorf("--out: %w; name a folder that you can write to", err)
	}
	return filepath.Abs(dir)
}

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
	readOnly := &sdk.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)}
	sdk.AddTool(m, &sdk.Tool{Name: "run_code", Description: s.describeRun()}, s.runCode)
	sdk.AddTool(m, &sdk.Tool{
		Name: "read_output", Annotations: readOnly,
		Description: "Read a file that a run brought back, or its stdout or stderr, a page at a time. " +
			"With neither path nor stream, list its files.",
	}, s.readOutput)
	sdk.AddTool(m, &sdk.Tool{
		Name: "list_runs", Annotations: readOnly, Description: "List the runs of this session, newest first.",
	}, s.listRuns)
	sdk.AddTool(m, &sdk.Tool{
		Name:        "reset_workspace",
		Description: "Delete the workspace's files and installed packages. The next run starts in an empty one.",
	}, s.resetWorkspace)
	return m
}

func (s *server) describeRun() string {
	about := "Run Python or shell code in a sandbox. Each call is a new process in the same folder: " +
		"files and installed packages last, variables do not. " +
		"Print what you want to see. New and changed files come back, PNG and JPEG as images, so save plots to a file. " +
		"There is no network unless these settings, which you cannot change, allow it: " + describePolicy(s.Policy) + "."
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
	} {
		if setting[1] != "" {
			words = append(words, "--"+setting[0]+"="+setting[1])
		}
	}
	return strings.Join(words, " ")
}

func (s *server) resetWorkspace(ctx context.Context, _ *request, _ struct{}) (*reply, any, error) {
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return nil, nil, err
	}
	defer s.turn.Release(1)
	if err := s.session.Reset(ctx); err != nil {
		return nil, nil, err
	}
	return say("The workspace is empty."), nil, nil
}

func say(words string) *reply {
	return &reply{Content: []sdk.Content{&sdk.TextContent{Text: words}}}
}
