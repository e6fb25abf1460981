package source

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"playpen/internal/operator/client"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/text"
	"playpen/storage/tree"
)

// Start makes the workspace of r live. If dir is not empty, it then sends that folder, or what the user has changed
// in it since. Note, which may be nil, is told of waits and omissions. It returns the run that started the workspace.
func Start(ctx context.Context, c *client.Client, r client.Request, dir string, note func(string)) (job.Run, error) {
	folder, err := findFolder(dir)
	if err != nil {
		return job.Run{}, err
	}
	r.Live.Action, r.Nowhere, note = job.ActionStart, true, orSilence(note)
	started, _, err := run(ctx, c, r, note)
	if err != nil || dir == "" {
		return started.Run, err
	}
	s, err := open(ctx, c, r, started.Run.Workspace, note)
	if err != nil {
		return started.Run, err
	}
	defer s.Close()
	return started.Run, s.send(ctx, folder)
}

func findFolder(dir string) (string, error) {
	if dir == "" {
		return "", nil
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return "", fmt.Errorf("there is no folder %s to start from; check its name, or send one file with `playpen cp`", dir)
	}
	folder, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(folder)
}

// run carries out a job that prints nothing of its own. The result is never nil.
func run(
	ctx context.Context, c *client.Client, r client.Request, note func(string),
) (*client.Result, *client.Pack, error) {
	d, err := c.Prepare(ctx, r)
	if err != nil {
		return &client.Result{}, nil, err
	}
	const few = 5
	for _, line := range d.Notes[:min(len(d.Notes), few)] {
		note(line)
	}
	if len(d.Notes) > few {
		note(fmt.Sprintf("and %d more are left out", len(d.Notes)-few))
	}
	f, err := c.Submit(ctx, d, note)
	d.Close()
	if err != nil {
		return &client.Result{}, nil, err
	}
	defer f.Release()
	result := f.Attend(ctx)
	c.Deliver(ctx, result, r.Destination)
	if result.Run.Outcome.Restarted != "" {
		note(client.LossNote(result.Run))
	}
	return result, d.Pack, result.Failure()
}

func (s *Source) send(ctx context.Context, folder string) error {
	// A folder that has been moved may carry on under its new name.
	if before := s.record.Folder; exists(before) && !isSame(before, folder) {
		const format = "the workspace %s was started from %s; name that folder, or start another workspace"
		return fmt.Errorf(format, s.workspace.Name, before)
	}
	baseline := job.Baseline{Entries: s.base.Entries(), Deleted: deletedFrom(folder, s.base)}
	r := s.request(job.ActionSync, baseline)
	r.Target = folder
	result, sent, err := run(ctx, s.client, r, s.note)
	if value := result.Outputs.Value; value != nil && result.Run.Outcome.ExitCode == job.ExitBothChanged {
		files := text.Clip(nameSome(strings.Split(*value, "\x00"), ", "), 2000)
		return refusal.BothChanged.With(refusal.Fields{"workspace": s.workspace.Name, "files": files})
	}
	if err != nil {
		return err
	}
	changes, err := baseline.ChangesTo(sent.Index)
	if err != nil {
		return err
	}
	changed := map[string]bool{}
	var listing strings.Builder
	for _, c := range changes {
		changed[c.Path] = true
		listing.WriteString(c.Path + "\x00")
	}
	isFirst := s.record.Folder == ""
	if exists(filepath.Join(folder, ".git")) && (isFirst || len(changed) > 0) {
		// This comes before the record is saved, so that a start that is interrupted here does it the next time.
		if err := s.commit(ctx, listing.String()); err != nil {
			return err
		}
	}
	base, err := s.base.With(changes)
	if err == nil {
		err = s.setBase(ctx, base)
	}
	if err != nil {
		return err
	}
	s.record.Folder, s.record.Rules = folder, sent.Rules
	s.record.Shown = slices.DeleteFunc(s.record.Shown, func(c tree.Change) bool { return changed[c.Path] })
	return s.save()
}

// deletedFrom returns the paths of base at which the folder has no file any more.
func deletedFrom(folder string, base *tree.Index) (deleted []string) {
	isReal := map[string]bool{}
	for _, e := range base.Entries() {
		name := filepath.Join(folder, e.Path)
		dir := filepath.Dir(name)
		if _, known := isReal[dir]; !known {
			real, _ := filepath.EvalSymlinks(dir)
			isReal[dir] = real == dir
		}
		if info, err := os.Lstat(name); err != nil || info.IsDir() || !isReal[dir] {
			deleted = append(deleted, e.Path)
		}
	}
	return deleted
}

func isSame(a, b string) bool {
	infoA, _ := os.Stat(a)
	infoB, _ := os.Stat(b)
	return os.SameFile(infoA, infoB)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// commitScript commits the paths on its stdin, and nothing that the job has changed or staged.
const commitScript = `set -e
command -v git >/dev/null || exit 0
if [ ! -e .git ]; then
	git init -q
	git symbolic-ref HEAD refs/heads/main
	git config user.name Playpen
	git config user.email playpen@localhost
fi
temp=$(mktemp -d)
trap 'rm -rf "$temp"' EXIT
tee "$temp/paths" | git update-index --add --remove --replace -z --stdin
if git rev-parse -q --verify HEAD >/dev/null; then
	export GIT_INDEX_FILE="$temp/index"
	git read-tree HEAD
	git update-index --add --remove --replace -z --stdin <"$temp/paths"
fi
git -c gc.auto=0 commit -q --no-verify --allow-empty -m 'The files as they were sent'`

// commit makes /work a repository that has what was just sent as its last commit, if the machine has git.
func (s *Source) commit(ctx context.Context, listing string) error {
	r := s.place
	r.Live.Action, r.Args = job.ActionExec, []string{"sh", "-c", commitScript}
	r.StdinFile, r.Stdin = "-", strings.NewReader(listing)
	result, _, err := run(ctx, s.client, r, s.note)
	if result.Run.State != job.Failed {
		return err
	}
	reason := text.Clip(cmp.Or(strings.TrimSpace(result.Report().Stderr), err.Error()), 300)
	s.note("the files were sent, but git did not commit them in the workspace: " + reason)
	return nil
}
