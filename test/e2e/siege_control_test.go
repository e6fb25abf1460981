//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strings"
	"sync"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/storage"
)

func (s *siege) floodCalls() {
	var wg sync.WaitGroup
	for range perKey {
		conn := wire.NewConn(s.sessions(s.dial(), wire.Subsystem, 1)[0])
		check(s.t, conn.Send(wire.New(wire.OpHello, "", wire.Hello{Version: wire.Version})))
		wg.Go(func() {
			call := wire.New(wire.OpOwn, "", wire.Own{Script: strings.Repeat("\x00", 100)})
			for call.Seq = 1; conn.Send(call) == nil; call.Seq++ {
				if call.Seq == 1e6 {
					s.t.Error("the host keeps any number of answers")
					return
				}
			}
		})
	}
	wg.Wait()
}

func (s *siege) bloat() {
	var wg sync.WaitGroup
	items := json.RawMessage(`{"skipped":[` + strings.Repeat("{},", 340_000) + `{}]}`)
	for range perKey {
		p := s.beside()
		check(s.t, p.own())
		wg.Go(func() {
			ping := wire.New(wire.OpPing, "", strings.Repeat("x", wire.MaxMessageSize-100))
			ping.Data = make([]byte, wire.MaxMessageSize)
			for range 3 {
				_ = p.Send(ping)
			}
			s.refused(p.call(wire.OpDeclare, items, nil), "items")
		})
	}
	wg.Wait()
}

func (s *siege) floodLog() {
	p := s.beside()
	check(s.t, p.own())
	var err error
	data := make([]byte, wire.MaxMessageSize)
	for at := int64(0); err == nil && at <= job.MaxLogSize; at += int64(len(data)) {
		m := wire.New(wire.OpLog, p.run, wire.Log{Offset: at})
		m.Data = data
		err = p.Call(s.t.Context(), m, nil)
	}
	s.refused(err, "stdout is over the limit")
}

func (s *siege) complain() {
	began, before := time.Now(), len(s.host.stderr.String())
	p := s.beside()
	check(s.t, p.own())
	const complaints = 2000
	for i := range complaints {
		check(s.t, p.call(wire.OpAttach, wire.Start{Claim: "mine", Trouble: fmt.Sprint("\x1b[2J\nforged ", i)}, nil))
	}
	p.spoil(p.run)
	s.host.says(p.run + ": lost")
	log := s.host.stderr.String()[before:]
	// The manual allows 100 lines and then one a second, beside one for each run's end.
	ends := regexp.MustCompile(`(?m) [0-9a-f]{16}: (lost|succeeded)\b.*$`).FindAllString(log, -1)
	lines, allowed := strings.Count(log, "\n")-len(ends), 100+int(math.Ceil(time.Since(began).Seconds()))
	if lines > allowed || !strings.Contains(log, "forged") {
		s.t.Errorf("the host's log has %d lines, and may have %d: %.300q", lines, allowed, log)
	}
	if strings.Contains(log, "\x1b") || strings.Contains(log, "\nforged") {
		s.t.Errorf("the machine's words are not escaped: %.300q", log)
	}
}

// declareAwfully sends names that grow when they are escaped or encoded, or that each need many folders.
func (s *siege) declareAwfully() {
	p := s.beside()
	declare := func(files int, shape string) (err error) {
		for n := 0; n < files && err == nil; {
			var page wire.Page
			for ; len(page.Outputs) < wire.PageLength; n++ {
				page.Outputs = append(page.Outputs,
					wire.File{Name: fmt.Appendf(nil, "%d/%s\x1b", n, shape), Content: storage.RefOf(nil)})
			}
			err = p.call(wire.OpDeclare, page, nil)
		}
		return err
	}
	wide, deep := strings.Repeat(strings.Repeat("<", 200)+"/", 5), strings.Repeat(strings.Repeat("\x01", 15)+"/", 62)
	check(s.t, p.own())
	check(s.t, declare(job.MaxOutputs, wide))
	check(s.t, p.call(wire.OpReport, wire.Report{Outcome: job.Exited(0, ""), Logs: reportOf("", "").Logs}, nil))
	check(s.t, p.call(wire.OpFinish, nil, nil))
	got := s.show(p.run).Outputs
	if len(got) != job.MaxOutputs || got[0].Path != "0/"+wide+"%1B" || got[len(got)-1].Path != "unnamed-9999" {
		s.t.Errorf("%d outputs were kept", len(got))
	}
	var err error
	for i := 0; i < 20 && err == nil; i++ {
		check(s.t, p.own())
		err = declare(500, deep)
	}
	s.refused(err, "too many files at once")
}

func (s *siege) impersonate() {
	run := s.sh(held, "--on", "good").shows("one\n")
	id := s.show("last").ID
	p := s.evil.puppet(id)
	p.run = id
	for op, body := range map[wire.Op]any{
		wire.OpStart: wire.Start{Claim: "mine"}, wire.OpAttach: wire.Start{},
		wire.OpRefuse: wire.Refusal{WorkspaceGone: true}, wire.OpLog: wire.Log{Offset: 4},
		wire.OpDeclare: wire.Page{}, wire.OpReport: reportOf("f", "x"), wire.OpGrant: wire.GrantRequest{}, wire.OpFinish: nil,
	} {
		if p.call(op, body, nil) == nil {
			s.t.Errorf("its %s was accepted", op)
		}
	}
	s.machine("good").letGo()
	run.exits(0).prints("one\ntwo\n")
}

func (s *siege) spend() {
	p := s.beside()
	var ids []string
	err := p.own()
	for ; err == nil && len(ids) < 1000; err = p.own() {
		ids = append(ids, p.run)
	}
	s.refused(err, "too many runs under way")
	// Declared outputs count whether or not they come, which makes the rest quick.
	for _, id := range ids {
		var resume wire.Resume
		p.run = id
		check(s.t, p.call(wire.OpAttach, wire.Start{Claim: "mine"}, &resume))
		if resume.Room < 8<<20 {
			break
		}
		report := reportOf("f", "x")
		report.Outputs[0].Content.Size, report.Pieces[0].Size = 6<<20, 6<<20
		p.report(report)
	}
	for i := 0; ; i++ {
		if p.spoil(ids[i]); i == len(ids)-1 {
			s.t.Fatal("its budget has no end")
		}
		if err = p.own(); err != nil {
			s.refused(err, "raise machine_budget")
			return
		}
	}
}
