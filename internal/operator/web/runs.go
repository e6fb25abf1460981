package web

import (
	"context"
	"html/template"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"playpen/internal/host/ledger"
	"playpen/internal/operator/client"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
)

const (
	runsPerPage = 50
	// verifyAtOnce is the most that a run may have stored for its page to check it without being asked.
	verifyAtOnce = 32 << 20
)

// A listing is one page of runs, with the addresses of the pages beside it.
type listing struct {
	Runs          []ledger.Found
	Newest, Older template.URL
}

// list returns the page that the request's parameter before names, given a search for at most some number of runs.
func list(
	r *http.Request, perPage int, search func(before int64, limit int) ([]ledger.Found, error),
) (l listing, err error) {
	before, _ := strconv.ParseInt(r.FormValue("before"), 10, 64)
	if l.Runs, err = search(before, perPage+1); len(l.Runs) > perPage {
		l.Runs = l.Runs[:perPage]
		l.Older = withParameter(r, "before", strconv.FormatInt(l.Runs[perPage-1].Position, 10))
	}
	if before != 0 {
		l.Newest = withParameter(r, "before", "")
	}
	return l, err
}

type runsData struct {
	listing
	Query      client.Query
	States     []job.State
	IsFiltered bool
	// Mistake says what is wrong with the Query.
	Mistake string
}

func (s *Site) runs(r *http.Request, p *page) error {
	q := client.Query{
		Text: r.FormValue("q"), State: r.FormValue("state"), On: r.FormValue("on"),
		Workspace: r.FormValue("workspace"), Since: r.FormValue("since"),
	}
	q.Labels = slices.DeleteFunc(slices.Clone(r.Form["label"]), func(label string) bool { return label == "" })
	isFiltered := q.Text+q.State+q.On+q.Workspace+q.Since != "" || len(q.Labels) > 0
	data := runsData{Query: q, States: job.States, IsFiltered: isFiltered}
	var err error
	data.listing, err = list(r, runsPerPage, func(before int64, limit int) ([]ledger.Found, error) {
		q.Before, q.Limit = before, limit
		return s.client.Search(q)
	})
	if err != nil {
		data.Mistake = err.Error()
	}
	p.Template, p.Title, p.Section, p.Data = "runs", "Runs", "runs", data
	return nil
}

// A shownRun is a run with as much of its code, logs and outputs as is shown.
type shownRun struct {
	job.Run
	Code  shownCode
	Logs  []shownLog
	Value string
	// Note says why the run is not moving, and Problems what could not be read.
	Note     string
	Problems []string

	Results job.Results
	Outputs []shownOutput
	signed  job.Job
}

type shownCode struct {
	Name  string
	Spans []span
	IsCut bool
}

// An extent says how much of a run is shown.
type extent struct {
	code, log int
	// Of the outputs, with the pictures first, count are shown after first have been passed over.
	first, count int
}

// show never fails. What cannot be read is among the Problems.
func (s *Site) show(ctx context.Context, p *page, run job.Run, most extent) shownRun {
	shown := shownRun{Run: run}
	note := func(err error) {
		if err != nil && !slices.Contains(shown.Problems, err.Error()) {
			shown.Problems = append(shown.Problems, err.Error())
		}
	}
	var err error
	shown.Logs, shown.Note, err = s.logs.read(ctx, s.client, run, most.log, p.Down)
	note(err)
	code, err := s.client.CodeOf(ctx, run)
	note(err)
	head, err := code.Head(ctx, most.code)
	note(err)
	shown.signed = code.Signed
	spans := highlight(strings.TrimRight(string(head), "\n"), code.Program)
	shown.Code = shownCode{code.Name, spans, code.Size > int64(len(head))}
	shown.Results, err = s.client.Results(ctx, run)
	note(err)
	if value := shown.Results.Value; value != nil && run.Live.Action == job.ActionCell {
		shown.Value = visible((*value)[:min(len(*value), most.log)])
	}
	places := shown.Results.PicturesFirst()
	places = places[min(most.first, len(places)):]
	for _, place := range places[:min(most.count, len(places))] {
		shown.Outputs = append(shown.Outputs, s.showOutput(ctx, run.ID, shown.Results, place))
	}
	return shown
}

type runData struct {
	shownRun
	Limits, Network string
	// Proof is verified, failed, or unchecked. It is empty for a run that has no receipt.
	Proof, ProofNote       string
	FirstOutputs, NextPage template.URL
}

const outputsPerPage = 24

func (s *Site) run(r *http.Request, p *page) error {
	run, err := s.client.Find(r.PathValue("id"))
	if err != nil {
		return notFound{err}
	}
	first, _ := strconv.Atoi(r.FormValue("outputs"))
	first = min(max(first, 0), job.MaxResultsSize)
	most := extent{code: 64 << 10, log: logSize, first: first, count: outputsPerPage}
	data := runData{shownRun: s.show(r.Context(), p, run, most)}
	if first > 0 {
		data.FirstOutputs = withParameter(r, "outputs", "")
	}
	if next := first + outputsPerPage; next < len(data.Results.Outputs) {
		data.NextPage = withParameter(r, "outputs", strconv.Itoa(next))
	}
	data.Limits, data.Network = s.describePolicy(run, data.signed)
	switch {
	case !run.State.Final() || run.Machine == "":
	case run.StoredBytes > verifyAtOnce && r.FormValue("verify") == "":
		data.Proof = "unchecked"
	default:
		data.Proof = "verified"
		if proof, err := client.Verify(r.Context(), s.client, run); err != nil {
			data.Proof, data.ProofNote = "failed", err.Error()
		} else if proof.LeftOut {
			data.ProofNote = "its logs and outputs were left out of a backup"
		}
	}
	p.Template, p.Title, p.Section, p.Data, p.Settled = "run", "Run "+run.ID, "runs", data, run.State.Final()
	return nil
}

// describePolicy words a run's limits and its network. In a live workspace those are the workspace's.
func (s *Site) describePolicy(run job.Run, signed job.Job) (limits, network string) {
	policy := signed.LivePolicy()
	if run.Live.InSandbox() && run.Live.Action != job.ActionStart {
		w, err := s.client.FindWorkspace(run.Workspace.Name)
		if err != nil || w.ID != run.Workspace.ID || w.Live == nil || w.Starts != run.Live.Start {
			return "those that its workspace was started with", "that of its workspace"
		}
		policy = w.Live.Policy
	}
	var parts []string
	add := func(isSet bool, words string) {
		if isSet {
			parts = append(parts, words)
		}
	}
	add(run.Timeout > 0, text.Duration(run.Timeout))
	add(policy.Memory > 0, text.Size(policy.Memory)+" of memory")
	add(policy.MilliCPUs > 0, strconv.FormatFloat(float64(policy.MilliCPUs)/1000, 'f', -1, 64)+" processors")
	add(policy.Pids > 0, strconv.FormatInt(policy.Pids, 10)+" processes")
	add(policy.Disk > 0, text.Size(policy.Disk)+" of disk")
	add(policy.Resources == job.Resources{}, "otherwise the defaults")
	limits, parts = strings.Join(parts, ", "), slices.Clone(policy.Network.Allow)
	add(policy.Network.Internet, "the internet")
	for _, port := range policy.Network.HostPorts {
		add(true, "the host's port "+strconv.Itoa(int(port)))
	}
	for _, secret := range policy.Network.Secrets {
		add(true, "the secret "+secret)
	}
	add(len(parts) == 0 && run.Unconfined, "all of its machine's")
	add(len(parts) == 0, "none")
	return limits, strings.Join(parts, ", ")
}
