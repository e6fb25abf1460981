package console

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// interrupts catches the signals that ask a program to stop.
type interrupts struct {
	// Each signal goes to both. Nothing reads from came, so it shows a signal that has yet to cancel the context.
	cancels, came chan os.Signal
	cancel        context.CancelCauseFunc
}

type interruptsKey struct{}

// interruptedError is the cause of a context that a signal has cancelled.
type interruptedError struct{}

func (interruptedError) Error() string { return "interrupted" }
func (interruptedError) Unwrap() error { return context.Canceled }

// catchInterrupts returns a context that the first interrupt cancels. The second kills the process.
func catchInterrupts() (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	i := interrupts{cancels: make(chan os.Signal, 1), came: make(chan os.Signal, 1), cancel: cancel}
	i.catch()
	go func() {
		select {
		case <-i.cancels:
			cancel(interruptedError{})
			i.release()
		case <-ctx.Done():
		}
	}()
	return context.WithValue(ctx, interruptsKey{}, i), func() {
		cancel(nil)
		i.release()
	}
}

func (i interrupts) catch() {
	signal.Notify(i.cancels, os.Interrupt, syscall.SIGTERM)
	signal.Notify(i.came, os.Interrupt, syscall.SIGTERM)
}

// release lets the signals kill the process again. When it returns, each one that was caught has been passed on.
func (i interrupts) release() {
	signal.Stop(i.cancels)
	signal.Stop(i.came)
}

// Replace starts program, with the same arguments, in the place of this process. ctx is that of a Program's verb.
// The new program would not hear of an interrupt that this one has caught, so after one Replace only returns nil.
func Replace(ctx context.Context, program string) error {
	i := ctx.Value(interruptsKey{}).(interrupts)
	i.release()
	if len(i.came) > 0 || ctx.Err() != nil {
		i.cancel(interruptedError{})
		return nil
	}
	defer i.catch()
	return syscall.Exec(program, os.Args, os.Environ())
}
