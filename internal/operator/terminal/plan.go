package terminal

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"playpen/internal/operator/client"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/storage/tree"
)

// DryRun prints what would be signed for r.
func (s Session) DryRun(ctx context.Context, r client.Request) error {
	d, err := s.Client.Prepare(ctx, r)
	if err != nil {
		return s.Refuse(ctx, err)
	}
	defer d.Close()
	s.SayNotes(d.Notes)
	if s.AsJSON {
		return s.JSON(struct {
			Job      job.Job      `json:"job"`
			Files    []tree.Entry `json:"files"`
			Excluded []string     `json:"excluded"`
			Notes    []string     `json:"notes"`
		}{d.Job, d.Index.Entries(), neverNull(d.Excluded), neverNull(d.Notes)})
	}
	return s.Table(describeDraft(d))
}

func describeDraft(d *client.Draft) table {
	j := d.Job
	rows := table{
		{"command", text.Command(j.Command)},
		{"machine", cmp.Or(j.Machine, "any")},
		{"timeout", text.Duration(j.Limits.Timeout())},
	}
	rows = append(rows, describeSandbox(j.Program)...)
	if j.Workspace.IsSet() {
		rows.add("workspace", j.Workspace.Name)
	}
	if j.Merge {
		rows.add("stderr", "merged into stdout")
	}
	if j.Unconfined {
		rows.add("sandbox", "none")
	}
	for _, name := range slices.Sorted(maps.Keys(j.Env)) {
		rows.add("env", text.Quote(name+"="+j.Env[name]))
	}
	for _, glob := range j.Collect {
		rows.add("collect", glob)
	}
	if j.Stdin.Size > 0 {
		rows.add("stdin", text.Size(j.Stdin.Size)+", sha256:"+j.Stdin.Digest.String())
	}
	for _, e := range d.Index.Entries() {
		switch {
		case e.IsFile():
			rows.add("file", e.Path, text.Size(e.Content.Size), "sha256:"+e.Content.Digest.String())
		case e.Kind == tree.Link:
			rows.add("link", e.Path, "-> "+e.Target)
		default:
			rows.add("folder", e.Path)
		}
	}
	for _, name := range d.Excluded {
		rows.add("excluded", name)
	}
	return rows
}

// describeSandbox returns a row for each limit, network rule and package that is not at its default.
func describeSandbox(p job.Program) (rows table) {
	add := func(set bool, name, value string) {
		if set {
			rows.add(name, value)
		}
	}
	add(p.Limits.Memory > 0, "memory", text.Size(p.Limits.Memory))
	add(p.Limits.MilliCPUs > 0, "cpus", fmt.Sprint(float64(p.Limits.MilliCPUs)/1000))
	add(p.Limits.Pids > 0, "pids", fmt.Sprint(p.Limits.Pids))
	add(p.Limits.Disk > 0, "disk", text.Size(p.Limits.Disk))
	add(p.Network.Internet, "net", "internet")
	for _, rule := range p.Network.Allow {
		rows.add("allow", rule)
	}
	for _, port := range p.Network.HostPorts {
		rows.add("host port", fmt.Sprint(port))
	}
	for _, secret := range p.Network.Secrets {
		rows.add("secret", secret)
	}
	add(p.Wheels != "", "wheels", p.Wheels)
	add(p.Container != "", "container", p.Container)
	return rows
}
