package main

import (
	"cmp"
	"maps"
	"slices"

	"github.com/urfave/cli/v2"

	"playpen/internal/client"
	"playpen/internal/console"
	"playpen/internal/job"
	"playpen/internal/text"
	"playpen/storage/tree"
)

// showPlan prints what `run --dry-run` would sign.
func showPlan(c *cli.Context, p *client.Pack, j job.Job) error {
	if c.Bool("json") {
		return console.JSON(c, struct {
			Job      job.Job      `json:"job"`
			Files    []tree.Entry `json:"files"`
			Excluded []string     `json:"excluded"`
			Notes    []string     `json:"notes"`
		}{j, p.Index.Entries(), append([]string{}, p.Excluded...), append([]string{}, p.Notes...)})
	}
	rows := [][]string{
		{"command", text.Command(j.Command)},
		{"machine", cmp.Or(j.Machine, "any")},
		{"timeout", text.Duration(j.Limits.Timeout())},
	}
	rows = append(rows, describeSandbox(j.Program)...)
	if j.Workspace.IsSet() {
		rows = append(rows, []string{"workspace", j.Workspace.Name})
	}
	if j.Merge {
		rows = append(rows, []string{"stderr", "merged into stdout"})
	}
	if j.Unconfined {
		rows = append(rows, []string{"sandbox", "none"})
	}
	for _, name := range slices.Sorted(maps.Keys(j.Env)) {
		rows = append(rows, []string{"env", text.Quote(name + "=" + j.Env[name])})
	}
	for _, glob := range j.Collect {
		rows = append(rows, []string{"collect", glob})
	}
	if j.Stdin.Size > 0 {
		rows = append(rows, []string{"stdin", text.Size(j.Stdin.Size) + ", sha256:" + j.Stdin.Digest.String()})
	}
	for _, e := range p.Index.Entries() {
		switch {
		case e.IsFile():
			rows = append(rows, []string{"file", e.Path, text.Size(e.Content.Size), "sha256:" + e.Content.Digest.String()})
		case e.Kind == tree.Link:
			rows = append(rows, []string{"link", e.Path, "-> " + e.Target})
		default:
			rows = append(rows, []string{"folder", e.Path})
		}
	}
	for _, name := range p.Excluded {
		rows = append(rows, []string{"excluded", name})
	}
	return console.Table(c, rows)
}
