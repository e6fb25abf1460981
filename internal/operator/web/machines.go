package web

import (
	"net/http"
	"slices"

	"playpen/internal/operator/doctor"
	"playpen/internal/operator/fleet"
	"playpen/internal/protocol/job"
)

type shownMachine struct {
	fleet.Machine
	Facts [][]string
	// Trouble and NextStep are doctor's words on the worst that is wrong with it.
	Trouble, NextStep string
	CanReset          bool
}

func (s *Site) machines(_ *http.Request, p *page) error {
	machines, err := fleet.Machines(s.client, p.status)
	serving := !p.Down && !p.status.OnDemand
	var shown []shownMachine
	for _, m := range machines {
		isLocal := m.Name == job.LocalMachine
		one := shownMachine{Machine: m, CanReset: serving && !isLocal && m.State != job.Resetting}
		one.Facts = slices.DeleteFunc(m.Rows(), func(row []string) bool {
			return slices.Contains([]string{"name", "state", "doing", "note", "failure"}, row[0])
		})
		if !isLocal {
			one.Trouble, one.NextStep = doctor.Worst(m, serving)
		}
		shown = append(shown, one)
	}
	p.Template, p.Title, p.Section, p.Data = "machines", "Machines", "machines", shown
	return err
}
