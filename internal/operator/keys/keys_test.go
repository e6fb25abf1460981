package keys

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"testing"

	"playpen/internal/cli/console"
	"playpen/internal/host/ledger"
	"playpen/internal/operator/client"
	"playpen/storage"
	"playpen/storage/share"
	"playpen/test/hosttest"
)

var quiet = console.Printer{Stdout: io.Discard, Stderr: io.Discard}

func TestRotationSignsAgainAndEndorsesUnlessTheKeyIsLost(t *testing.T) {
	for _, lost := range []bool{false, true} {
		c := hosttest.New(t)
		script := client.Input{Target: "-", Stdin: strings.NewReader("true"), Lang: "sh"}
		published, err := client.Publish(t.Context(), c, client.Request{Input: script}, "script")
		check(t, err)
		before, err := List(c.Home)
		check(t, err)
		check(t, Rotate(t.Context(), c, quiet, "", lost))
		after, err := List(c.Home)
		check(t, err)
		if old := before[0].Fingerprint; len(after) != 3 || after[0].Fingerprint == old || after[2].Fingerprint != old {
			t.Errorf("the keys were %v, and are %v", before, after)
		}
		_, err = client.Script(t.Context(), c, published.Pinned)
		check(t, err)
		if endorsements, _ := c.Share.Names(share.Rotations); (len(endorsements) == 0) != lost {
			t.Errorf("lost is %t, and the endorsements are %v", lost, endorsements)
		}
	}
}

// A build holds the share while it enrols a key. If a waiting rotation held the host's lock, neither could go on.
func TestWaitingRotationLetsOthersWriteTheLedger(t *testing.T) {
	c := hosttest.New(t)
	release, err := c.HoldShare(t.Context())
	check(t, err)
	said, stderr := io.Pipe()
	done := make(chan error)
	go func() { done <- Rotate(t.Context(), c, console.Printer{Stdout: io.Discard, Stderr: stderr}, "", false) }()
	_, err = bufio.NewReader(said).ReadString('\n') // It says that it is waiting.
	check(t, errors.Join(err, said.Close()))
	check(t, c.Apply(t.Context(), ledger.Change{Built: []storage.Digest{{1}}}))
	release()
	check(t, <-done)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
