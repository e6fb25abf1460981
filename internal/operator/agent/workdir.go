package agent

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"playpen/internal/cli/home"
	"playpen/internal/operator/client"
	"playpen/internal/operator/client/ignore"
	"playpen/internal/protocol/job"
)

// A WorkDir is a folder whose files go to the workspace, once for each change, and in which outputs land.
type WorkDir string

// CheckWorkDir refuses a folder that lies in the host's own.
func CheckWorkDir(dir string, h home.Host) error {
	inside, err := liesIn(dir, string(h))
	if inside {
		return fmt.Errorf("work_dir %s is in $PLAYPEN_HOME, which holds the host's keys; choose another folder", dir)
	}
	return err
}

// CopyChanges copies the files that the workspace lacks. Earlier outputs go as their workspace had them.
func (w WorkDir) CopyChanges(c *Copier) error {
	if err := CheckWorkDir(string(w), c.home); err != nil {
		return err
	}
	if err := os.MkdirAll(string(w), 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(string(w))
	if err != nil {
		return err
	}
	defer root.Close()
	changed, err := listChanges(root, c)
	if err != nil || len(changed) == 0 {
		return err
	}
	origins := readOrigins(c.home, w).Files
	// The user's conftest.py and the model's, which landed under an escaped name, share one path. The newer must win.
	oldestFirst := slices.SortedFunc(maps.Keys(changed), func(a, b string) int { return changed[a].Compare(changed[b]) })
	for _, name := range oldestFirst {
		from := origins[name]
		if from.DeletedAt.Equal(changed[name]) {
			c.holdBack(root, name, from)
		} else if err := c.copy(root, name, from); err != nil {
			return err
		}
	}
	return nil
}

// listChanges returns the files that the workspace has not seen, with the times when they were last modified.
func listChanges(root *os.Root, c *Copier) (map[string]time.Time, error) {
	rules, err := ignore.Open(root.Name(), ignore.Options{WithoutGit: true})
	if err != nil {
		return nil, err
	}
	changed := map[string]time.Time{}
	return changed, walk(root, ".", rules, c.home, func(name string, why ignore.Reason) error {
		// The manual says that hidden files stay behind, so they need no note.
		_, isKnown := c.seen[name]
		if why != ignore.None && !isHidden(name) && !isKnown {
			c.fresh[name] = Version{Stamp: "left out"}
			c.leftOut.Add(name, why)
		}
		if why != ignore.None || c.isUnchanged(root, name) {
			return nil
		}
		if info, err := root.Lstat(name); err == nil {
			changed[name] = info.ModTime()
		}
		return nil
	})
}

// holdBack passes over a file that an earlier workspace has deleted, until the user touches it.
func (c *Copier) holdBack(root *os.Root, name string, from origin) {
	c.fresh[name] = Version{Stamp: stampOf(root, name), Deleted: true}
	if !from.Landed {
		c.stillDeleted++
	}
}

// Land lands the outputs of a run that has left them in the bucket, and records them. No other call lands or sends
// meanwhile, as it would take them for the user's own files. The result says what has not landed.
func (w WorkDir) Land(ctx context.Context, c *client.Client, result *client.Result) error {
	if len(existence(result.Outputs)) == 0 {
		return nil
	}
	err := changeSeenAfterRun(ctx, c.Home, result.Run, func(seen Seen) error {
		c.Deliver(ctx, result, client.Destination{Out: string(w), IsOutdated: seen.outdated(result)})
		return w.record(ctx, c.Home, seen, result)
	})
	if err != nil {
		return fmt.Errorf("cannot bring work_dir up to date: %w", err)
	}
	return nil
}

// Record notes what a run has landed, and which of the user's files it has deleted, for its own workspace and for
// later ones.
func (w WorkDir) Record(ctx context.Context, h home.Host, result *client.Result) error {
	if len(existence(result.Outputs)) == 0 {
		return nil
	}
	return changeSeenAfterRun(ctx, h, result.Run, func(seen Seen) error { return w.record(ctx, h, seen, result) })
}

func (w WorkDir) record(ctx context.Context, h home.Host, seen Seen, result *client.Result) error {
	root, err := os.OpenRoot(string(w))
	if err != nil {
		return err
	}
	defer root.Close()
	outputs := slices.DeleteFunc(landed(result), seen.outdated(result))
	for _, output := range outputs {
		seen[output.Path] = Version{
			Stamp: stampOf(root, output.Path), Content: output.Ref, Landed: time.Now(), Searched: result.Outputs.Searched,
		}
	}
	return changeOrigins(ctx, h, w, func(origins map[string]origin) {
		markDeleted(origins, root, seen, result.Outputs)
		for _, output := range outputs {
			origins[output.Path] = origin{Landed: true, Name: output.EscapedFrom, Executable: output.Executable}
		}
		maps.DeleteFunc(origins, func(name string, _ origin) bool { return stampOf(root, name) == "" })
	})
}

// markDeleted marks the files that a run has deleted, and takes the mark off those that it has made again.
func markDeleted(origins map[string]origin, root *os.Root, seen Seen, results job.Results) {
	exists := existence(results)
	for name, version := range seen {
		from := origins[name]
		isThere, isKnown := exists[cmp.Or(from.Name, name)]
		if !isKnown {
			continue
		}
		from.DeletedAt = time.Time{}
		// A file that the user has changed meanwhile is not the one that was deleted.
		if info, err := root.Lstat(name); !isThere && err == nil && client.Stamp(info) == version.Stamp {
			from.DeletedAt = info.ModTime()
		}
		origins[name] = from
	}
}

// existence says of each path in the workspace that a run has changed whether a file is there now.
func existence(results job.Results) map[string]bool {
	exists := map[string]bool{}
	for _, name := range results.Deleted {
		exists[name] = false
	}
	for _, output := range results.Outputs {
		exists[cmp.Or(output.EscapedFrom, output.Path)] = true
	}
	return exists
}

// landed returns the outputs that nothing was in the way of.
func landed(result *client.Result) []job.Output {
	blocked := map[string]bool{}
	for _, b := range result.Landing.Blocked {
		blocked[b.Path] = true
	}
	return slices.DeleteFunc(slices.Clone(result.Outputs.Outputs), func(o job.Output) bool { return blocked[o.Path] })
}
