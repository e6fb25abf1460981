package console

import (
	"errors"
	"os"
	"syscall"
	"testing"
)

func TestReplaceLosesNoInterrupt(t *testing.T) {
	ctx, stop := catchInterrupts()
	defer stop()
	absent := t.TempDir() + "/absent"
	if err := Replace(ctx, absent); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("with no interrupt, it did not try the program: %v", err)
	}
	// The signal would end the test, if the failure above had left it uncaught.
	if err := syscall.Kill(os.Getpid(), syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	<-ctx.Done()
	if err := Replace(ctx, absent); err != nil {
		t.Errorf("after an interrupt, it still tried the program: %v", err)
	}
}

func TestReplaceSeesAnInterruptThatHasYetToCancel(t *testing.T) {
	ctx, stop := catchInterrupts()
	defer stop()
	ctx.Value(interruptsKey{}).(interrupts).came <- syscall.SIGTERM
	if err := Replace(ctx, t.TempDir()+"/absent"); err != nil || ctx.Err() == nil {
		t.Errorf("trying the program gave %v, and the context has the error %v", err, ctx.Err())
	}
}
