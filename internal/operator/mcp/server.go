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
	"playpen/internal/protocol/refusal"
)

// Options are the operator's policy.
type Options struct {
	Policy client.Policy
	// Folders are where files may come from.
	Folders []string
	// Out keeps each run's outputs, under its ID. If empty, they go when the server ends.
	Out string
	// From is a folder that the workspace starts from, for the user to take its changes with `playpen apply`.
	From string
	// Workspace is made up if it is empty. With it or with From, the workspace stays when the server ends.
	Workspace string
	// Say, if set, is given lines for the user.
	Say func(string)

	// transport replaces stdin and stdout in tests.
	transport sdk.Transport
}

// expandHome expands a ~ at the start of each folder's path, because a client starts us without a shell.
func (o *Options) expandHome() {
	expand := func(path string) string {
		user, err := os.UserHomeDir()
		if first, rest, _ := strings.Cut(path, "/"); first == "~" && err == nil {
			return filepath.Join(user, rest)
		}
		return path
	}
	o.From, o.Out = expand(o.From), expand(o.Out)
	for i, folder := range o.Folders {
		o.Folders[i] = expand(folder)
	}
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
	// commands holds an *agent.Background for each ID.
	commands sync.Map
}

// Serve checks the policy, and answers on stdin and stdout until the client leaves
// or ctx ends. It then stops what is running, and removes the workspace unless the user will want it.
func Serve(ctx context.Context, c *client.Client, o Options) (err error) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // A client that dies must not orphan its job.
	o.expandHome()
	if err := cmp.Or(checkPolicy(ctx, c, o), checkFrom(o.From, c.Home)); err != nil {
		return err
	}
	o.Policy.Labels = job.Labels{"framework": "mcp"}.With(o.Policy.Labels)
	if o.Policy, err = o.Policy.ReadSecrets(); err != nil { // Every command supplies them anew.
		return err
	}
	s := &server{Options: o, turn: semaphore.NewWeighted(1)}
	s.session = agent.Session{
		Call: agent.Call{Client: c, Patience: agent.DefaultPatience}, Policy: o.Policy,
		Workspace: cmp.Or(o.Workspace, "mcp-"+job.NewID()), Stateful: true, Source: o.From,
	}
	before, _ := c.FindWorkspace(s.session.Workspace)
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

	if o.From != "" && o.Say != nil {
		o.Say(s.howToReview())
	}
	err = s.tools(ctx).Run(ctx, cmp.Or[sdk.Transport](o.transport, &sdk.StdioTransport{}))
	if ctx.Err() != nil {
		err = nil
	}
	ctx = context.WithoutCancel(ctx)
	_ = s.turn.Acquire(ctx, 1)        // A run that was cancelled lets go within seconds.
	if s.used && before.Live == nil { // One that the user had started is theirs to stop.
		err = errors.Join(err, s.leave(ctx))
	}
	return err
}

// leave ends the workspace's processes, and removes it unless it holds work for the user.
func (s *server) leave(ctx context.Context) error {
	if s.From == "" && s.Workspace == "" {
		return s.session.Reset(ctx)
	}
	err := s.session.Client.StopWorkspace(ctx, s.session.Workspace)
	if refusal.Is(err, refusal.NoSuchWorkspace) {
		return nil
	}
	return err
}

func checkFrom(dir string, h home.Host) error {
	if dir == "" {
		return nil
	}
	if err := agent.CheckApart("--from", dir, h); err != nil {
		return err
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return fmt.Errorf("--from: there is no folder %s; name one that exists", dir)
	}
	return nil
}

// checkPolicy finds a mistake while the user is looking, and not at the model's first call.
func checkPolicy(ctx context.Context, c *client.Client, o Options) error {
	if err := c.Home.CheckSetUp(); err != nil && !o.Policy.Local {
		return err
	}
	if err := c.Home.Keys().CheckUnattended(); err != nil {
		return err
	}
	nothing := client.Input{Target: "-", Stdin: strings.NewReader(""), Lang: "sh"}
	d, err := c.Prepare(ctx, client.Request{Input: nothing, Policy: o.Policy, Workspace: o.Workspace})
	if err != nil {
		return err
	}
	defer d.Close()
	if o.Say != nil {
		for _, note := range d.Notes {
			o.Say(note)
		}
	}
	return nil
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

func (s *server) resetWorkspace(ctx context.Context, req *request, _ struct{}) (*reply, any, error) {
	return s.useSession(ctx, req, func(*agent.Answer) (*reply, error) {
		if s.From != "" {
			return say("The workspace holds the user's folder again, as it is now."), s.session.Reset(ctx)
		}
		return say("The workspace is empty."), s.session.Reset(ctx)
	})
}

func say(words string) *reply {
	return &reply{Content: []sdk.Content{&sdk.TextContent{Text: words}}}
}
