package refusal

import (
	"fmt"
	"testing"
)

func TestEachFrontEndHasItsOwnWords(t *testing.T) {
	err := fmt.Errorf("cannot run: %w", BadSetting.With(Fields{"setting": "memory", "problem": "{setting} is no size"}))
	if got := err.Error(); got != "cannot run: --memory: {setting} is no size" {
		t.Errorf("the command line says %q", got)
	}
	python := Wording{BadSetting: "{setting}=: {problem}"}
	if got := python.Explain(err); got != "cannot run: memory=: {setting} is no size" {
		t.Errorf("Python says %q", got)
	}
	if !Is(err, NoMachine, BadSetting) || Is(err, NoMachine) {
		t.Error("the code is not told apart")
	}
}
