package catalog

import (
	"context"
	"fmt"

	"playpen/internal/cli/console"
	"playpen/internal/cli/console/progress"
	"playpen/internal/protocol/text"
	"playpen/provisioning"
)

// A Request names an image, and the disk or file that is to be compared with it.
type Request struct {
	Image, Target string
	// Quick leaves out free space and the disk beyond the image.
	Quick bool
	// Progress, if set, is told what a restore also draws.
	Progress provisioning.Progress
}

// Verify compares the target with the image, and prints where they differ.
func Verify(ctx context.Context, out console.Printer, from Catalog, r Request) (identical bool, _ error) {
	image, content, err := Open(from, r.Image)
	if err != nil {
		return false, err
	}
	bar := progress.New(out.Stderr)
	o := provisioning.Options{Quick: r.Quick, Progress: bar.Update}
	report, err := provisioning.Verify(ctx, image, content, r.Target, o)
	bar.Clear()
	if err != nil {
		return false, err
	}
	found := result{Image: image.Predicate().Name, Target: r.Target, Report: report}
	return report.Identical, found.print(out, found.verifyLines())
}

// Restore makes the target equal to the image, and prints what it wrote.
// Unless confirm is nil, it first says what would be lost, and goes on only if confirm returns nil.
func Restore(ctx context.Context, out console.Printer, from Catalog, r Request, confirm func() error) error {
	image, content, err := Open(from, r.Image)
	if err != nil {
		return err
	}
	name := image.Predicate().Name
	bar := progress.New(out.Stderr)
	o := provisioning.Options{Quick: r.Quick, Progress: func(stage string, done, total int64) {
		bar.Update(stage, done, total)
		if r.Progress != nil {
			r.Progress(stage, done, total)
		}
	}}
	if confirm != nil {
		o.Confirm = func(t provisioning.Target) error {
			warn(out, name, t)
			return confirm()
		}
	}
	report, err := provisioning.Restore(ctx, image, content, r.Target, o)
	bar.Clear()
	if err != nil {
		return err
	}
	done := result{Image: name, Target: r.Target, Report: report}
	return done.print(out, done.restoreLines())
}

// warn describes the disk that is about to be overwritten.
func warn(out console.Printer, image string, t provisioning.Target) {
	about := text.Size(t.Size)
	if t.Model != "" {
		about = t.Model + ", " + about
	}
	if len(t.Partitions) == 0 {
		about += ", no partitions"
	}
	out.Say("about to overwrite %s (%s) with the image %s", t.Path, about, image)
	for _, p := range t.Partitions {
		fmt.Fprintf(out.Stderr, "  %s: %s\n", text.Line(p.String()), text.Size(p.Length))
	}
	if t.LeftOut > 0 {
		out.Note(leftOutLine(t.Path, t.LeftOut))
	}
	fmt.Fprint(out.Stderr, "All else on it will be lost. ")
}
