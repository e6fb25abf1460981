// Package refusal is how one part of Playpen tells another why it will not do something. A refusal is a code with
// fields. It crosses a socket as such, and the front end puts it into words that fit its own user.
package refusal

import (
	"errors"
	"maps"
	"slices"
	"strings"
)

// A Code names one kind of refusal. Codes are kept in the ledger, so one that was released never changes its meaning.
type Code string

// Fields are the particulars of a refusal, such as the name of a machine.
type Fields map[string]string

// An Error is a refusal.
type Error struct {
	Code   Code   `json:"code"`
	Fields Fields `json:"fields,omitempty"`
}

// With returns a refusal of that kind. The fields may be nil.
func (c Code) With(fields Fields) *Error { return &Error{Code: c, Fields: fields} }

// Because returns a refusal of that kind whose field "problem" is the text of cause.
func (c Code) Because(cause error) *Error { return c.With(Fields{"problem": cause.Error()}) }

// Error returns the words for someone at the command line.
func (e *Error) Error() string { return commandLine.say(e) }

// Is reports whether err is a refusal with one of those codes.
func Is(err error, codes ...Code) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && slices.Contains(codes, e.Code)
}

// A Wording holds a sentence for each code, in which {name} stands for a field.
type Wording map[Code]string

// Explain returns the text of err. If it holds a refusal that w has a sentence for, that sentence is used.
func (w Wording) Explain(err error) string {
	e, ok := errors.AsType[*Error](err)
	if !ok || w[e.Code] == "" {
		return err.Error()
	}
	return strings.Replace(err.Error(), e.Error(), w.say(e), 1)
}

func (w Wording) say(e *Error) string {
	sentence, known := w[e.Code]
	if !known {
		return "refused as " + string(e.Code) + ", which this version does not know; upgrade playpen"
	}
	var replacements []string
	for _, name := range slices.Sorted(maps.Keys(e.Fields)) {
		replacements = append(replacements, "{"+name+"}", e.Fields[name])
	}
	return strings.NewReplacer(replacements...).Replace(sentence)
}
