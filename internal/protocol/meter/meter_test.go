package meter

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"playpen/storage"
)

func TestOnlyLongTransfersAreReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var heard []Progress
		ctx := With(context.Background(), func(p Progress) { heard = append(heard, p) })
		m := Start(ctx, "quick", 10)
		m.Add(10)
		m.End()

		m = Start(ctx, "slow", 10)
		_, _ = io.ReadAll(m.Reader(strings.NewReader("abc")))
		time.Sleep(slow)
		_, _ = storage.ReadAll(ctx, m.Source(storage.Stream(strings.NewReader("de"))), storage.RefOf([]byte("de")), 2)
		m.Add(1)
		m.End()
		time.Sleep(slow)
		m.Add(1)

		Start(ctx, "large", large).End()
		if want := []Progress{{"slow", 5, 10}, {}, {"large", 0, large}, {}}; !slices.Equal(heard, want) {
			t.Errorf("heard %v, want %v", heard, want)
		}
	})
}
