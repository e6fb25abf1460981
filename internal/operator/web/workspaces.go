package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"playpen/internal/host/ledger"
	"playpen/internal/operator/client"
	"playpen/internal/operator/fleet"
	"playpen/internal/operator/source"
	"playpen/internal/protocol/job"
	"playpen/storage"
)

const (
	entriesPerPage = 30
	diffSize       = 256 << 10
)

func (s *Site) workspaces(_ *http.Request, p *page) error {
	all, err := fleet.Workspaces(s.client)
	slices.SortFunc(all, func(a, b fleet.Workspace) int { return b.LastUsed.Compare(a.LastUsed) })
	p.Template, p.Title, p.Section, p.Data = "workspaces", "Workspaces", "workspaces", all
	return err
}

// findWorkspace returns the workspace with an ID, or with a name. It is false if that has been removed.
func (s *Site) findWorkspace(key string) (_ fleet.Workspace, exists bool, _ error) {
	all, err := fleet.Workspaces(s.client)
	for _, w := range all {
		if w.ID == key || strings.EqualFold(w.Name, key) {
			return w, true, nil
		}
	}
	return fleet.Workspace{Workspace: job.Workspace{ID: key}, State: "removed"}, false, err
}

type workspaceData struct {
	fleet.Workspace
	Listing listing
	// Entries are in the order in which they ran.
	Entries []shownRun
	Diff    shownDiff
}

// workspace shows a conversation as a notebook. The runs of one that has been removed can still be read.
func (s *Site) workspace(r *http.Request, p *page) error {
	w, exists, err := s.findWorkspace(r.PathValue("id"))
	l, ledgerErr := s.client.Ledger()
	if err := errors.Join(err, ledgerErr); err != nil {
		return err
	}
	data := workspaceData{Workspace: w}
	data.Listing, err = list(r, entriesPerPage, func(before int64, limit int) ([]ledger.Found, error) {
		return l.Runs.Search(ledger.Filter{WorkspaceID: w.ID, Before: before, Limit: limit})
	})
	switch {
	case err != nil:
		return err
	case exists:
		data.Diff = s.diffs.show(r.Context(), s.client, w.Workspace)
	case len(data.Listing.Runs) == 0:
		return notFound{errors.New("there is no such workspace")}
	default:
		data.Name, data.Machine = data.Listing.Runs[0].Workspace.Name, data.Listing.Runs[0].On
	}
	for _, found := range slices.Backward(data.Listing.Runs) {
		entry := shownRun{Run: found.Run}
		if found.Live.Action.UsesNetwork() { // The others run no code, and take a line each.
			entry = s.show(r.Context(), p, found.Run, extent{code: 8 << 10, log: 6 << 10, count: 6})
		}
		data.Entries = append(data.Entries, entry)
	}
	p.Template, p.Title, p.Section, p.Data = "workspace", data.Name, "workspaces", data
	return nil
}

// A shownDiff is the last that the user has taken of a workspace.
type shownDiff struct {
	// Folder is empty if the workspace was started from none.
	Folder          string
	WasTaken, IsCut bool
	Files           int
	Lines           []span
	Problem         string
}

// A diffCache keeps the one diff that was shown last, since working it out may take seconds.
// It is safe for concurrent use.
type diffCache struct {
	mu    sync.Mutex
	of    storage.Ref
	lines []span
	isCut bool
}

func (dc *diffCache) show(ctx context.Context, c *client.Client, w job.Workspace) (shown shownDiff) {
	diff, wasTaken, folder, err := source.Last(c, w)
	dc.mu.Lock()
	defer dc.mu.Unlock()
	if key := storage.RefOf(fmt.Append(nil, diff.Changes)); err == nil && key != dc.of {
		var head []byte
		if head, err = client.Head(diffSize, func(w io.Writer) error { return diff.Write(ctx, w, true) }); err == nil {
			dc.of, dc.lines, dc.isCut = key, diffLines(string(head)), len(head) == diffSize
		}
	}
	shown = shownDiff{Folder: folder, WasTaken: wasTaken, Files: len(diff.Changes)}
	if err != nil {
		shown.Problem = err.Error()
		return shown
	}
	shown.Lines, shown.IsCut = dc.lines, dc.isCut
	return shown
}

// diffLines gives the lines of a diff their classes. Lines of one class that follow one another are one span.
func diffLines(diff string) (spans []span) {
	inHeader := false
	for line := range strings.Lines(visible(strings.ReplaceAll(diff, "\r", `\r`))) {
		class := cmp.Or(map[byte]string{'+': "added", '-': "removed", '@': "hunk"}[line[0]], "same")
		if inHeader = strings.HasPrefix(line, "diff --git ") || inHeader && class != "hunk"; inHeader {
			class = "file"
		}
		if last := len(spans) - 1; last >= 0 && spans[last].Class == class && len(spans[last].Text) < 4<<10 {
			spans[last].Text += line
		} else {
			spans = append(spans, span{class, line})
		}
	}
	return spans
}
