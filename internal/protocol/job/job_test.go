package job

import (
	"errors"
	"math/rand/v2"
	"os"
	"path"
	"strings"
	"testing"
	"time"

	"playpen/internal/protocol/text"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/tree"
)

func TestAnyHistoryStartsOnceAndEndsOnce(t *testing.T) {
	start := func(machine, claim string) Start { return Start{Machine: machine, Claim: claim} }
	events := []Event{
		start("a", "1"), start("a", "2"), start("b", "1"), start(LocalMachine, "1"), Refuse{Reason: errors.New("no")},
		Cancel{}, Store{}, Lose{}, Lose{ForGood: true},
		Report{Outcome: Exited(0, ""), OutputBytes: 10}, Report{Outcome: Exited(3, ""), OutputBytes: 10},
		Report{Outcome: Outcome{State: Running}},
	}
	random, seen := rand.New(rand.NewPCG(1, 2)), map[State]bool{}
	for range 5000 {
		r, starts := Run{State: Queued}, map[Start]bool{}
		for range 8 {
			e := events[random.IntN(len(events))]
			next, err := Advance(r, e, time.Unix(1, 0))
			if err != nil {
				continue
			}
			if start, ok := e.(Start); ok {
				starts[start] = true
			}
			_, stored := e.(Store)
			switch {
			case len(starts) > 1 || next.Machine == LocalMachine:
				t.Fatalf("started by %v", starts)
			case r.State.Final() && (next.State != r.State || next.Outcome != r.Outcome):
				t.Fatalf("%T changed the end of %+v", e, r)
			case next.State == Succeeded && r.State != Succeeded && !stored:
				t.Fatalf("%T made it succeed", e)
			case next.StoredBytes > 10:
				t.Fatalf("it was charged %d bytes", next.StoredBytes)
			}
			r, seen[next.State] = next, true
		}
	}
	if len(seen) != 7 {
		t.Errorf("the histories reached only %v", seen)
	}
}

func TestSafeNames(t *testing.T) {
	var names Names
	for _, c := range [][2]string{
		{"plot é.png", "plot é.png"}, {"PLOT E\u0301.png", "PLOT E\u0301~2.png"}, {"100%", "100%"},
		{"model.pth", "model.pth"},
		{".git/config", "%2Egit/config"}, {"%2Egit", "%2Egit~2"}, {".git/HEAD", "%2Egit/%48EAD"},
		{"\u200c.git", "%E2%80%8C.git"},
		{"a/b", "a/b"}, {"A/b", "A~2/b"}, {"a/c", "a/c"}, {"a", "a~3"}, {"x\u202egnp.sh", "x%E2%80%AEgnp.sh"},
		{`..\up`, "%2E.%5Cup"},
		{"go.Desktop", "go%2EDesktop"}, {"conftest.py", "%63onftest.py"},
	} {
		if got, err := names.Safe(c[0]); got != c[1] || err != nil {
			t.Errorf("%q became %q, %v; want %q", c[0], got, err, c[1])
		}
	}
}

func TestSafeNamesNeverCollideOrAct(t *testing.T) {
	parts := []string{"a", "A", "é", "e\u0301", ".", "-", "/", "/", "~2", "%2E", "\n", "\xff", "\x00", "ß", "SS",
		strings.Repeat("\x01", 90)}
	random := rand.New(rand.NewPCG(3, 4))
	var names Names
	isFile := map[string]bool{}
	for range 20000 {
		var raw strings.Builder
		for range 1 + random.IntN(5) {
			raw.WriteString(parts[random.IntN(len(parts))])
		}
		safe, err := names.Safe(raw.String())
		if err != nil {
			continue
		}
		if _, taken := isFile[Fold(safe)]; taken || tree.CheckPath(safe) != nil || text.Line(safe) != safe {
			t.Fatalf("%q became %q", &raw, safe)
		}
		for p := safe; p != "."; p = path.Dir(p) {
			if name := path.Base(p); isFile[Fold(p)] || len(name) > 255 || name[0] == '.' || name[0] == '-' {
				t.Fatalf("%q became %q", &raw, safe)
			}
			isFile[Fold(p)] = p == safe
		}
	}
	if len(isFile) < 10000 {
		t.Errorf("only %d names were usable", len(isFile))
	}
}

func TestCollects(t *testing.T) {
	for c, want := range map[[2]string]bool{
		{"*.png", "a/b.png"}: true, {"out", "x/out/a"}: true, {"out/", "out/a"}: true, {"./out/*.csv", "out/a.csv"}: true,
		{"a/**/z", "a/b/c/z"}: true,
		{"é", "e\u0301"}:      true, {"/out", "x/out"}: false, {"out/*.csv", "x/out/a.csv"}: false,
		{"*.png", "a.png.txt"}: false,
		{"* !a", "a"}:          false, {"* !a", "b"}: true, {"!a", "b"}: true, {"!a", "a/b"}: false,
	} {
		if Collects(strings.Fields(c[0]), c[1]) != want {
			t.Errorf("Collects(%q, %q) is not %v", c[0], c[1], want)
		}
	}
}

// The vectors were signed once. Every later release must read the valid ones as the same statements.
func TestCommittedVectors(t *testing.T) {
	read := func(name string) []byte {
		data, err := os.ReadFile("testdata/" + name)
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	signer, _ := signing.ParsePublicKey(read("signing.pub"))
	host, _ := signing.ParsePublicKey(read("receipt.pub"))
	j, jobErr := signing.Verify[Job](read("job.json"), signer)
	s, scriptErr := signing.Verify[Script](read("script.json"), signer)
	r, receiptErr := signing.Verify[Receipt](read("receipt.json"), host)
	results, resultsErr := DecodeResults(read("results.json"))
	if jobErr != nil || scriptErr != nil || receiptErr != nil || resultsErr != nil {
		t.Fatal(jobErr, scriptErr, receiptErr, resultsErr)
	}
	if j.Predicate().Script != "hello@sha256:"+s.Pin().String() || j.Predicate().Env["A"] != "1" ||
		j.Predicate().Limits.Timeout() != 90*time.Second ||
		r.Predicate().Statement != j.Pin() || r.Predicate().Results != storage.RefOf(read("results.json")) ||
		results.Outputs[0].Path != "out.txt" {
		t.Errorf("%+v\n%+v\n%+v", j, r, results)
	}
	for _, name := range []string{"script.json", "receipt.json", "results.json"} {
		if _, err := signing.Verify[Job](read(name), signer, host); err == nil {
			t.Errorf("%s passed for a job", name)
		}
	}
}
