package fleet

import (
	"context"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/operator/client"
)

// replacementWait is how long a connected runner may need to notice that it must change its key, and to do so.
const replacementWait = 15 * time.Second

// MakeGolden applies a change, and with it makes a key golden: the one in the change, which has been trying to log in,
// or else the machine's working key. If an unconfined job may have copied that key, the machine must replace it.
// Then MakeGolden returns the start of a sentence that says so, and that the caller ends with what to do next.
func MakeGolden(ctx context.Context, c *client.Client, machine string, with ledger.Change) (replaced string, _ error) {
	l, err := c.Ledger()
	if err != nil {
		return "", err
	}
	keys, err := l.Members.KeysOf(machine)
	if err != nil {
		return "", err
	}
	willConnect := with.BaselineKeys != nil || isConnected(ctx, c, machine)
	if with.BaselineKeys == nil && keys.Working != nil {
		with.BaselineKeys = []ledger.BaselineKey{{Key: keys.Working}}
	}
	if err := c.Apply(ctx, with); err != nil {
		return "", err
	}
	isReplaced := keys.Outgoing > 0
	for _, inBaseline := range with.BaselineKeys {
		member, err := l.Members.ByKey(inBaseline.Key)
		if err != nil {
			return "", err
		}
		isReplaced = member.Role != ledger.Golden
	}
	// Waiting lets the next job find the runner, and the next snapshot hold the new key.
	hasNewKey := func() bool {
		keys, err := l.Members.KeysOf(machine)
		return err == nil && keys.Working != nil && keys.Outgoing == 0
	}
	if willConnect && len(with.BaselineKeys) > 0 {
		deadline := time.Now().Add(replacementWait)
		for (!hasNewKey() || !isConnected(ctx, c, machine)) && ctx.Err() == nil && time.Now().Before(deadline) {
			time.Sleep(20 * time.Millisecond)
		}
	}
	why := "an unconfined job may have copied the key of " + machine
	switch {
	case !isReplaced:
		return "", nil
	case hasNewKey():
		return why + ", so it has been given a new one; now", nil
	}
	return why + ", which it replaces when it next connects; once `playpen machines` no longer says so,", nil
}

func isConnected(ctx context.Context, c *client.Client, machine string) bool {
	about, _ := c.Socket.About(ctx) // If no server runs, no runner is connected.
	_, has := about.Runners[machine]
	return has
}
