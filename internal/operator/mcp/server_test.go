package mcp

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"playpen/internal/cli/home"
	"playpen/internal/operator/client"
)

// connect serves a host whose playpen-serve is down, and returns a client of that server.
func connect(t *testing.T, o Options) *sdk.ClientSession {
	h := home.Host(t.TempDir())
	if _, err := h.Init(home.Network{}); err != nil {
		t.Fatal(err)
	}
	near, far := sdk.NewInMemoryTransports()
	o.transport = far
	served := make(chan error, 1)
	go func() { served <- Serve(context.Background(), client.New(h), o) }()
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(), near, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		session.Close()
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	return session
}

func TestTheModelIsToldThePolicy(t *testing.T) {
	session := connect(t, Options{Policy: client.Policy{Memory: "1G", Allow: []string{"a.test"}}})
	for tool, err := range session.Tools(t.Context(), nil) {
		if err != nil {
			t.Fatal(err)
		}
		if tool.Name == "run_code" && strings.Contains(tool.Description, "--timeout=10m --memory=1G --allow=a.test") {
			return
		}
	}
	t.Error("run_code does not name the policy")
}

func TestMistakesAreAnswersForTheModel(t *testing.T) {
	data := t.TempDir()
	if err := os.WriteFile(filepath.Join(data, "id_rsa"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	session := connect(t, Options{Folders: []string{data}})
	type arguments = map[string]any
	for _, c := range []struct {
		tool      string
		arguments arguments
		want      string
	}{
		{"run_code", arguments{"code": "1", "language": "json"}, "unknown language"},
		{"run_code", arguments{"code": "1", "files": []string{"../other"}}, "not in a folder that files may come from"},
		{"run_code", arguments{"code": "1", "files": []string{"id_rsa"}}, "only the user can allow it"},
		{"run_code", arguments{"code": "1"}, "playpen-serve is not running"},
		{"read_file", arguments{"path": " "}, "the path is empty"},
		{"write_file", arguments{"path": "f", "content": ""}, "playpen-serve is not running"},
		{"start_command", arguments{"command": ""}, "the command is empty"},
		{"stop_command", arguments{"run": "last"}, "has no background command"},
		{"read_output", arguments{"run": "0123456789abcdef"}, "this session has no run"},
	} {
		result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: c.tool, Arguments: c.arguments})
		if err != nil {
			t.Fatal(err)
		}
		if got := result.Content[0].(*sdk.TextContent).Text; !result.IsError || !strings.Contains(got, c.want) {
			t.Errorf("%s %v: %q", c.tool, c.arguments, got)
		}
	}
}

func TestPagesEndBetweenCharacters(t *testing.T) {
	whole := "a" + strings.Repeat("✓", pageSize)
	result, err := page(strings.NewReader(whole), int64(len(whole)), 0)
	if err != nil {
		t.Fatal(err)
	}
	shown, rest, _ := strings.Cut(result.Content[0].(*sdk.TextContent).Text, "\n")
	if !strings.HasPrefix(whole, shown) || len(shown) < pageSize-3 || !strings.Contains(rest, "go on at offset") {
		t.Errorf("a page of %d bytes ends with %q", len(shown), rest)
	}
}
