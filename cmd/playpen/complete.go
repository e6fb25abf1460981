package main

import (
	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/operator/client"
	"playpen/internal/operator/fleet"
	"playpen/internal/protocol/hostapi"
	"playpen/internal/protocol/text"
	"playpen/storage/share"
)

// completions returns the values that the shell may offer. They come from the host's folder, never from a server,
// and errors are ignored.
func completions() map[string]func() []console.Candidate {
	scripts, sets, containers := sharedNames(share.Scripts), sharedNames(share.Wheels), sharedNames(share.Containers)
	machines, workspaces := fromHost(machineNames), fromHost(workspaceNames)
	return map[string]func() []console.Candidate{
		"ID": fromHost(recentRuns), "MACHINE": machines, "revoke NAME": machines,
		"--workspace NAME": workspaces, "workspaces remove NAME": workspaces,
		"start NAME": workspaces, "stop NAME": workspaces, "exec NAME": workspaces, "cell NAME": workspaces,
		"shell NAME": workspaces, "forward NAME": workspaces,
		"--published TARGET": scripts, "unpublish NAME": scripts,
		"SET": sets, "wheels remove NAME": sets,
		"--container NAME": containers, "containers remove NAME": containers,
	}
}

func fromHost(list func(*client.Client) []console.Candidate) func() []console.Candidate {
	return func() []console.Candidate {
		h, err := home.OpenHost()
		if err != nil {
			return nil
		}
		return list(client.New(h))
	}
}

func sharedNames(kind share.Kind) func() []console.Candidate {
	return fromHost(func(c *client.Client) []console.Candidate {
		names, _ := c.Share.Names(kind)
		return console.Words(names...)
	})
}

func recentRuns(c *client.Client) []console.Candidate {
	l, err := c.Ledger()
	if err != nil {
		return nil
	}
	found := []console.Candidate{{Word: "last", About: "the newest run"}}
	runs, _ := l.Runs.Recent(20)
	for _, run := range runs {
		command := text.Clip(client.Summarise(run).CommandLine(), 40)
		found = append(found, console.Candidate{Word: run.ID, About: string(run.State) + ": " + command})
	}
	return found
}

func machineNames(c *client.Client) (found []console.Candidate) {
	machines, _ := fleet.Machines(c, hostapi.Status{})
	for _, m := range machines {
		found = append(found, console.Candidate{Word: m.Name})
	}
	return found
}

func workspaceNames(c *client.Client) (found []console.Candidate) {
	workspaces, _ := fleet.Workspaces(c)
	for _, w := range workspaces {
		found = append(found, console.Candidate{Word: w.Name})
	}
	return found
}
