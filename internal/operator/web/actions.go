package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"playpen/internal/operator/fleet"
	"playpen/internal/operator/socket"
	"playpen/internal/protocol/job"
	"playpen/storage"
)

// A question is the page that comes before anything is lost. Its form posts to its own address.
type question struct {
	Title, Button string
	// Losses lists what goes, and Stays says what does not.
	Losses []string
	Stays  string
	// Back is where the other answer leads.
	Back string
	// Agreed comes back with the form. It stands for the Losses that were shown.
	Agreed string
}

func (p *page) ask(section string, q question) {
	p.Template, p.Title, p.Section, p.Data, p.Settled = "question", q.Title, section, q, true
}

func (s *Site) askToCancel(r *http.Request, p *page) error {
	run, err := s.client.Find(r.PathValue("id"))
	if err != nil {
		return notFound{err}
	}
	if run.State.Final() && !run.Open() {
		p.GoTo = "runs/" + run.ID
		return nil
	}
	p.ask("runs", question{
		Title: "Cancel run " + run.ID + "?", Button: "Cancel the run", Back: "runs/" + run.ID,
		Losses: []string{"its processes, with the work that they have not finished"},
		Stays:  "What it has printed and written so far is kept.",
	})
	return nil
}

func (s *Site) cancel(r *http.Request, p *page) error {
	run, err := s.client.Find(r.PathValue("id"))
	if err != nil {
		return notFound{err}
	}
	if p.GoTo = "runs/" + run.ID; run.State.Final() && !run.Open() {
		return nil
	}
	return s.client.Socket.Cancel(r.Context(), run.ID)
}

func (s *Site) openWorkspace(r *http.Request) (fleet.Workspace, error) {
	w, exists, err := s.findWorkspace(r.PathValue("id"))
	if err == nil && !exists {
		err = notFound{errors.New("that workspace has been removed")}
	}
	return w, err
}

func (s *Site) askToStop(r *http.Request, p *page) error {
	w, err := s.openWorkspace(r)
	losses := []string{"its processes, its Python variables and its /tmp"}
	for _, run := range w.Running {
		losses = append(losses, fmt.Sprintf("the running command %.200s", run.CommandLine()))
	}
	p.ask("workspaces", question{
		Title: "Stop " + w.Name + "?", Button: "Stop the workspace", Back: "workspaces/" + w.ID,
		Losses: losses, Stays: "Its files in /work and in its home folder stay.",
	})
	return err
}

func (s *Site) stop(r *http.Request, p *page) error {
	w, err := s.openWorkspace(r)
	if err != nil {
		return err
	}
	p.GoTo = "workspaces/" + w.ID
	return s.client.StopWorkspace(r.Context(), w.Name)
}

// resetQuestion returns what a reset of the request's machine would cost now, and the order that carries it out.
func (s *Site) resetQuestion(r *http.Request) (machine string, q question, order job.ResetOrder, _ error) {
	m, err := fleet.Find(r.Context(), s.client, r.PathValue("name"))
	if err != nil || m.Name == job.LocalMachine {
		return "", q, order, notFound{errors.New("there is no such machine to reset")}
	}
	workspaces, err := fleet.Workspaces(s.client)
	q = question{
		Title: "Reset " + m.Name + "?", Button: "Reset the machine", Back: "machines",
		Losses: []string{"all that has changed on its disk"}, Stays: "Its runs finish first, and their results stay.",
	}
	for _, w := range workspaces {
		if w.Machine == m.Name && w.Runs > 0 && w.Destroyed == "" {
			q.Losses, order.Force = append(q.Losses, fmt.Sprintf("the workspace %s, with its files", w.Name)), true
		}
	}
	if order.Force {
		q.Losses, q.Stays = append(q.Losses, "the runs that are under way there"), "The results of earlier runs stay."
	}
	q.Agreed = storage.RefOf([]byte(strings.Join(q.Losses, "\n"))).Digest.String()
	return m.Name, q, order, err
}

func (s *Site) askToReset(r *http.Request, p *page) error {
	_, q, _, err := s.resetQuestion(r)
	p.ask("machines", q)
	return err
}

// reset returns once the reset has begun. If more would be lost than was agreed to, it asks again.
func (s *Site) reset(r *http.Request, p *page) error {
	machine, q, order, err := s.resetQuestion(r)
	if err != nil {
		return err
	}
	if r.PostFormValue("agreed") != q.Agreed {
		p.ask("machines", q)
		return nil
	}
	if p.status.OnDemand {
		return socket.ErrDown
	}
	hasBegun := errors.New("it has begun")
	ctx, stop := context.WithCancelCause(r.Context())
	defer stop(nil)
	p.GoTo = "machines"
	err = s.client.Socket.Reset(ctx, machine, order, func(job.ResetProgress) { stop(hasBegun) })
	if !errors.Is(err, hasBegun) {
		return err
	}
	return nil
}
