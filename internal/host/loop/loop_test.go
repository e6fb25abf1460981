package loop

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestCloseLetsBackgroundWorkCommitAndThenRunsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, committed := New(), false
		l.After(time.Second, func() { t.Error("a timer acted while the host was stopping") })
		l.Run(func() {
			l.Go(func() {
				<-l.Context().Done()
				time.Sleep(2 * time.Second)
				l.Run(func() { committed = true })
			})
		})
		l.Close()
		if err := l.Do(func() error { return nil }); !committed || !errors.Is(err, ErrStopping) {
			t.Errorf("committed: %t; a later call got %v", committed, err)
		}
	})
}
