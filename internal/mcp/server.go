// Package mcp serves the Model Context Protocol. Each tool calls the playpen program
// with the operator's flags, and no argument of a tool is ever a flag of its own.
package mcp

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"playpen/internal/client"
	"playpen/internal/job"
)

// Options are the operator's policy.
type Options struct {
	// Program is the path of playpen, and Home the absolute path of the host's folder.
	Program, Home string
	// Flags go to every `playpen run`, together with Timeout.
	Flags   []string
	Timeout time.Duration
	// Folders are where files may come from.
	Folders []string
	// Out keeps each run's outputs, under its ID. If empty, they go when the server ends.
	Out string
	// Secret lists folders that neither Folders nor Out may reach.
	Secret []string
}

// A server serves one client, in one workspace.
type server struct {
	Options
	workspace string
	folders   folders
	// turn is held by whoever uses the workspace.
	turn chan struct{}
	// used says that the workspace may exist.
	used bool
	// begun says that code has run in it, so that it must be there.
	begun bool

	mu   sync.Mutex
	runs []client.Summary
}

// Serve checks the policy, and answers on stdin and stdout until the client leaves
// or ctx ends. It then stops what is running and removes the workspace.
func Serve(ctx context.Context, o Options) (err error) {
	s := &server{Options: o, workspace: "mcp-" + job.NewID(), turn: make(chan struct{}, 1)}
	if s.folders, err = openFolders(o.Folders, o.Secret); err != nil {
		return err
	}
	defer s.folders.close()
	if o.Out == "" {
		if s.Out, err = os.MkdirTemp("", "playpen-mcp-"); err != nil {
			return err
		}
		defer os.RemoveAll(s.Out) //nolint:errcheck // The outputs are also in the bucket.
	} else if s.Out, err = makeOut(o.Out, o.Secret); err != nil {
		return err
	}
	if err := s.checkFlags(ctx); err != nil {
		return err
	}
	if err = s.tools(ctx).Run(ctx, &sdk.StdioTransport{}); ctx.Err() != nil {
		err = nil
	}
	s.turn <- struct{}{} // A run that was cancelled lets go within stopPatience.
	return errors.Join(err, s.removeWorkspace(context.WithoutCancel(ctx)))
}

func makeOut(dir string, secret []string) (string, error) {
	if err := keepApart("--out", dir, secret); err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return "", fmt.Errorf("--out: %w; name a folder that you can write to", err)
	}
	return filepath.Abs(dir)
}

func (s *server) tools(life context.Context) *sdk.Server {
	version := "unknown"
	if info, ok := debug.ReadBuildInfo(); ok {
		version = info.Main.Version
	}
	m := sdk.NewServer(&sdk.Implementation{Name: "playpen", Version: version}, nil)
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
		Description: "Read a file that a run brought back, or its stdout or stderr, a page at a time. With neither path nor stream, list its files.",
	}, s.readOutput)
	sdk.AddTool(m, &sdk.Tool{
		Name: "list_runs", Annotations: readOnly, Description: "List the runs of this session, newest first.",
	}, s.listRuns)
	sdk.AddTool(m, &sdk.Tool{
		Name: "reset_workspace", Description: "Delete the workspace's files and installed packages. The next run starts in an empty one.",
	}, s.resetWorkspace)
	return m
}

func (s *server) describeRun() string {
	about := "Run Python or shell code in a sandbox. Each call is a new process in the same folder: files and installed packages last, variables do not. " +
		"Print what you want to see. New and changed files come back, PNG and JPEG as images, so save plots to a file. " +
		"There is no network unless these settings, which you cannot change, allow it: " + strings.Join(s.runFlags(), " ") + "."
	if len(s.folders) > 0 {
		about += " Files may come from: " + s.folders.String() + "."
	}
	return about
}

// take waits for the workspace.
func (s *server) take(ctx context.Context) (release func(), _ error) {
	select {
	case s.turn <- struct{}{}:
		return func() { <-s.turn }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *server) resetWorkspace(ctx context.Context, _ *sdk.CallToolRequest, _ struct{}) (*sdk.CallToolResult, any, error) {
	release, err := s.take(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer release()
	if err := s.removeWorkspace(ctx); err != nil {
		return nil, nil, err
	}
	return say("The workspace is empty."), nil, nil
}

func say(words string) *sdk.CallToolResult {
	return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: words}}}
}
