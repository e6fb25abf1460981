package terminal

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"strings"

	"playpen/internal/cli/console"
	"playpen/internal/operator/client"
	"playpen/internal/operator/source"
	"playpen/internal/protocol/text"
)

// Diff shows how a workspace differs from what it was sent, and keeps that for Apply.
func (s Session) Diff(ctx context.Context, r client.Request, onlyStat bool) error {
	from, err := source.Open(ctx, s.Client, r, s.Note)
	if err != nil {
		return err
	}
	defer from.Close()
	d, err := from.Diff(ctx)
	if err != nil {
		return err
	}
	if len(d.Changes) == 0 && !s.AsJSON {
		s.Say("nothing in %s differs from what it was sent", r.Workspace)
	}
	switch {
	case onlyStat && s.AsJSON:
		return s.printDiffAsJSON(ctx, d, true)
	case onlyStat: // It shows no content, so it must not change what Apply writes.
		return d.WriteStat(ctx, s.Stdout)
	case s.AsJSON:
		return showAndRemember(from, d, func() error { return s.printDiffAsJSON(ctx, d, false) })
	}
	return showAndRemember(from, d, func() error { return writeDiff(ctx, d, s.Stdout) })
}

// showAndRemember remembers first, because a reader that leaves early, such as a pager, ends this program.
func showAndRemember(from *source.Source, d source.Diff, show func() error) error {
	if err := from.Remember(d); err != nil {
		return err
	}
	if err := show(); err != nil {
		return errors.Join(err, from.Forget())
	}
	return nil
}

func writeDiff(ctx context.Context, d source.Diff, to io.Writer) error {
	w := bufio.NewWriter(to)
	return cmp.Or(d.Write(ctx, w, console.IsTerminal(to)), w.Flush())
}

func (s Session) printDiffAsJSON(ctx context.Context, d source.Diff, onlyStat bool) error {
	files, err := d.Stat(ctx)
	report := map[string]any{"changes": files}
	if err == nil && !onlyStat {
		report["diff"], err = d.Text(ctx, false)
	}
	if err != nil {
		return err
	}
	return s.JSON(report)
}

// Apply writes the changes that the last diff showed, or those of them that are at or below paths.
// If there was no diff, it shows one. It writes only once confirm has returned nil.
func (s Session) Apply(ctx context.Context, r client.Request, paths []string, confirm func() error) error {
	from, err := source.Open(ctx, s.Client, r, s.Note)
	if err != nil {
		return err
	}
	defer from.Close()
	if !from.HasShown() {
		if err := s.showNewDiff(ctx, from); err != nil {
			return err
		}
	}
	plan, err := from.Plan(ctx, paths)
	if err != nil {
		return err
	}
	defer plan.Close()
	files, err := plan.Stat(ctx)
	if err != nil {
		return err
	}
	if len(files) > 0 {
		s.sayPlan(from.Folder(), files)
		err = confirm()
	}
	if err == nil {
		err = plan.Apply(ctx)
	}
	switch {
	case err != nil:
		return err
	case s.AsJSON:
		return s.JSON(map[string]any{"folder": from.Folder(), "changes": files})
	case len(files) == 0:
		s.Say("the last diff has no changes to apply; `playpen diff %s` takes a new one", r.Workspace)
	default:
		s.Say("changed %s in %s", text.Count(len(files), "file"), nearPath(from.Folder()))
	}
	return nil
}

func (s Session) showNewDiff(ctx context.Context, from *source.Source) error {
	to := s.Stdout
	if s.AsJSON {
		to = s.Stderr
	}
	d, err := from.Diff(ctx)
	if err != nil {
		return err
	}
	return showAndRemember(from, d, func() error { return writeDiff(ctx, d, to) })
}

// sayPlan lists what will be written. The warnings come last, so that no number of files can scroll them away.
func (s Session) sayPlan(folder string, files []source.FileStat) {
	s.Say("to be written in %s:", folder)
	var active, binary []string
	for _, f := range files {
		_, _ = io.WriteString(s.Stderr, f.Line()+"\n")
		if f.ActsByItself {
			active = append(active, f.Path)
		}
		if f.Binary && f.Change != source.Deleted {
			binary = append(binary, f.Path)
		}
	}
	if len(binary) > 0 {
		s.Say("the diff cannot show what is in %s", strings.Join(binary, ", "))
	}
	if len(active) > 0 {
		s.Say("tools may run these files automatically, so read them with care: %s", strings.Join(active, ", "))
	}
}
