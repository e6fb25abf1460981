package main

import (
	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/storage/share"
)

// completions read the host's folder. What cannot be read is not offered.
func completions() map[string]func() []console.Candidate {
	h, err := home.OpenHost()
	if err != nil {
		return nil
	}
	return map[string]func() []console.Candidate{
		"IMAGE": func() []console.Candidate {
			names, _ := h.Share().Names(share.Images)
			return console.Words(names...)
		},
		"MACHINE": func() (found []console.Candidate) {
			l, err := ledger.OpenIn(h)
			if err != nil {
				return nil
			}
			defer l.Close()
			members, _ := l.Members.All()
			for _, m := range members {
				if !m.Reader && m.Name != job.LocalMachine {
					found = append(found, console.Candidate{Word: m.Name})
				}
			}
			return found
		},
	}
}
