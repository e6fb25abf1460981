package main

import (
	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/host/api"
	"playpen/internal/host/ledger"
	"playpen/internal/operator/client"
	"playpen/internal/operator/terminal"
	"playpen/internal/protocol/text"
	"playpen/storage/share"
)

// completions read the host's folder and never ask a server. What cannot be read is not offered.
func completions() map[string]func() []console.Candidate {
	scripts, sets, containers := sharedNames(share.Scripts), sharedNames(share.Wheels), sharedNames(share.Containers)
	machines, workspaces := fromLedger(machineNames), fromLedger(workspaceNames)
	return map[string]func() []console.Candidate{
		"ID": fromLedger(recentRuns), "MACHINE": machines, "revoke NAME": machines,
		"--workspace NAME": workspaces, "workspaces remove NAME": workspaces,
		"--published TARGET": scripts, "unpublish NAME": scripts,
		"SET": sets, "wheels remove NAME": sets,
		"--container NAME": containers, "containers remove NAME": containers,
	}
}

func sharedNames(kind share.Kind) func() []console.Candidate {
	return func() []console.Candidate {
		h, err := home.OpenHost()
		if err != nil {
			return nil
		}
		names, _ := h.Share().Names(kind)
		return console.Words(names...)
	}
}

func fromLedger(list func(*ledger.Ledger) []console.Candidate) func() []console.Candidate {
	return func() []console.Candidate {
		h, err := home.OpenHost()
		if err != nil {
			return nil
		}
		l, err := newOperator(h).Ledger()
		if err != nil {
			return nil
		}
		return list(l)
	}
}

func recentRuns(l *ledger.Ledger) []console.Candidate {
	found := []console.Candidate{{Word: "last", About: "the newest run"}}
	runs, _ := l.Recent(20)
	for _, run := range runs {
		found = append(found, console.Candidate{Word: run.ID, About: string(run.State) + ": " + text.Clip(terminal.Command(client.Summarise(run)), 40)})
	}
	return found
}

func machineNames(l *ledger.Ledger) (found []console.Candidate) {
	members, _ := membersOf(l, false)
	machines, _ := machinesOf(l, members, api.Status{})
	for _, m := range machines {
		found = append(found, console.Candidate{Word: m.Name})
	}
	return found
}

func workspaceNames(l *ledger.Ledger) (found []console.Candidate) {
	workspaces, _ := l.Workspaces()
	for _, w := range workspaces {
		found = append(found, console.Candidate{Word: w.Name})
	}
	return found
}
