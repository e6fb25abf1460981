package agent

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"playpen/internal/operator/client"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/text"
)

// Every sentence that a model reads about a run is in this file.

const (
	// MaxText is the most bytes of an answer.
	MaxText  = 16 << 10
	maxNotes = 4 << 10
	maxNames = 2 << 10
	// few is how many things of one kind are named.
	few = 5

	wordsCancelled   = "The run was cancelled."
	wordsNotApproved = "The user did not approve this block, so it did not run. Ask what to change."
	wordsNotBack     = "Not brought back: %s (%s)"
	wordsBadBlock    = "This block did not run: %v."
	wordsFailure     = "Playpen could not run this block: %v. Changing the code will not help; tell the user."
	wordsGone        = "This block did not run, as the workspace was destroyed: it was removed, it was idle too long, " +
		"or its machine was reset. The next block starts in a new one. Install your packages and write your files " +
		"again."
	wordsNotSent = "Not sent: %s. To send a file that git ignores, name that file. Only the user can allow " +
		"credentials, with !NAME in .playpenignore."
	wordsStillDeleted = "Not sent: %s of the user's that an earlier conversation deleted. " +
		"The user can `touch` one to have it sent again."
	wordsNotLive = "This workspace cannot be live, as %v. So each block runs by itself: " +
		"files and installed packages last, but variables, background processes and /tmp do not."
	wordsStartedAgain = "The workspace was started again, as %s. " +
		"Its files are still there, but its variables, background processes and /tmp are not."
	wordsStopped     = "the user had stopped it"
	wordsNewPackages = "the user has changed its packages"
	wordsNewerEdits  = "The user's newer edits are missing here: %v."
	wordsNotRecorded = "The host could not record the files that came back, so a later conversation will get the " +
		"copies in the user's folder: %v."
	wordsNotSeen  = "The host could not record what it has sent, so the user's files may be sent over yours: %v."
	wordsToolGone = "the workspace was destroyed: it was removed, it was idle too long, or its machine was reset; " +
		"the next call starts in a new one, so install your packages and write your files again"
	wordsToolNotLive = "this workspace cannot keep processes running, so this tool does not work; use run_code"
	wordsOffline     = "The sandbox blocks network access%s on purpose, so trying again will not help. " +
		"Use what is here%s, or ask the user to allow it."
)

var advice = map[job.State]string{
	job.TimedOut:    "The code was stopped at its time limit (%s). Do less in one block, and save progress to a file.",
	job.OutOfMemory: "The code was killed at its memory limit (%s). Hold less in memory: work in smaller pieces.",
	job.OutOfDisk:   "The code was killed at its disk limit (%s). Delete files that you do not need, and write less.",
	job.Lost:        "Contact with the machine was lost (%s). The code may have run in part; check before you repeat it.",
}

// offlineSigns are what programs that ignore the proxy print about the sandbox's network.
var offlineSigns = []string{"Network is unreachable", "Temporary failure in name resolution", "Could not resolve host"}

// An Answer gathers what the model is to read about one or more blocks.
type Answer struct {
	output, notes string
	files         []string
}

// Add adds text that came from the machine.
func (a *Answer) Add(output string) { a.output += output }

// Note adds a line of Playpen's own.
func (a *Answer) Note(format string, args ...any) {
	a.notes += "[playpen] " + fmt.Sprintf(format, args...) + "\n"
}

// noteNotSent tells of the files that were not sent, if there are any.
func (a *Answer) noteNotSent(files *Copier) {
	if names := files.leftOut.String(); names != "" {
		a.Note(wordsNotSent, names)
	}
	if files.stillDeleted > 0 {
		a.Note(wordsStillDeleted, text.Count(files.stillDeleted, "file"))
	}
}

// AddFailure tells why a block did not run to its end, and returns its exit code.
func (a *Answer) AddFailure(err error) int {
	switch {
	case errors.As(err, new(BadBlockError)):
		a.Note(wordsBadBlock, err)
		return 1
	case refusal.IsWorkspaceGone(err):
		a.Note(wordsGone)
	default:
		a.Note(wordsFailure, err)
	}
	return job.ExitPlaypen
}

// Explain returns the words for a tool other than a block that has failed, after any notes.
func (a *Answer) Explain(err error) string {
	words := err.Error()
	switch {
	case refusal.IsWorkspaceGone(err):
		words = wordsToolGone
	case refusal.Is(err, refusal.NotLive):
		words = wordsToolNotLive
	case refusal.Is(err, refusal.RunnerTooOld):
		words += "; until then, use run_code"
	}
	return a.Text(text.Clip(words, maxNames)+"\n", "")
}

// AddRun adds a run's output, and what the output alone would not tell. It returns the block's exit code.
func (a *Answer) AddRun(result *client.Result, policy client.Policy) int {
	told := *result
	if errors.As(told.Err, new(client.BlockedError)) { // Each such file is named below, without the host's path.
		told.Err = nil
	}
	r := told.Report()
	output := r.Stderr + r.Stdout // This is the order of AutoGen's own executors.
	a.output += output
	if value := result.Outputs.Value; value != nil {
		a.output = endLine(a.output) + *value + "\n"
	}
	for _, file := range landed(result) {
		if !slices.Contains(a.files, file.Path) {
			a.files = append(a.files, file.Path)
		}
	}
	switch {
	case r.State == job.Cancelled:
		a.Note(wordsCancelled)
	case advice[r.State] != "":
		a.Note(advice[r.State], cmp.Or(r.Error, string(r.State)))
	case r.Error != "":
		a.Note("%s", r.Error)
	}
	if r.Restarted {
		a.Note("Note that %s", client.LossNote(result.Run))
	}
	a.noteNetwork(r, output, policy)
	for _, skipped := range r.Skipped[:min(len(r.Skipped), few)] {
		a.Note(wordsNotBack, skipped.Path, skipped.Reason)
	}
	if len(r.Skipped) > few {
		a.Note("More files were not brought back; %d are listed by `playpen show`.", len(r.Skipped))
	}
	if r.Dropped && r.State == job.Succeeded {
		return job.ExitPlaypen
	}
	return *r.ExitCode
}

func (a *Answer) noteNetwork(r client.Report, output string, policy client.Policy) {
	showsSign := slices.ContainsFunc(offlineSigns, func(sign string) bool { return strings.Contains(output, sign) })
	failedOffline := showsSign && r.State != job.Succeeded && !strings.EqualFold(policy.Net, "internet")
	if len(r.Denied) == 0 && !failedOffline {
		return
	}
	var targets []string
	for _, denial := range r.Denied[:min(len(r.Denied), few)] {
		targets = append(targets, denial.Target)
	}
	a.Note(wordsOffline, listAfter(" to ", targets), listAfter(" or at ", policy.Allow))
}

func listAfter(words string, list []string) string {
	if len(list) == 0 {
		return ""
	}
	return words + strings.Join(list, ", ")
}

// Text returns at most MaxText bytes that are safe to print: the headline, the output, the notes, and the files'
// names. Where output is cut, the mark holds whenCut.
func (a *Answer) Text(headline, whenCut string) string {
	mark := "\n[playpen: output cut here; " + whenCut + "]\n"
	end := clip(a.notes, maxNotes, mark)
	if len(a.files) > 0 {
		end += "[playpen] Files that came back: " + nameSome(a.files) + "\n"
	}
	output := clip(a.output, MaxText-len(headline)-len(end)-1, mark)
	// Output that stands alone is given exactly, as the frameworks' own executors give it.
	if alone := headline == "" && end == ""; alone {
		return output
	}
	return headline + endLine(output) + end
}

func endLine(s string) string {
	if s == "" || strings.HasSuffix(s, "\n") {
		return s
	}
	return s + "\n"
}

// Advice returns the notes alone, for a framework that shows the output in its own way.
func (a *Answer) Advice() string { return clip(a.notes, maxNotes, "\n") }

func nameSome(files []string) string {
	room := maxNames
	for i, name := range files {
		room -= len(name) + len(", ")
		if room < 0 {
			return strings.Join(append(files[:i:i], fmt.Sprintf("and %d more", len(files)-i)), ", ")
		}
	}
	return strings.Join(files, ", ")
}

func clip(s string, limit int, mark string) string {
	s = Harmless(s)
	if len(s) <= limit {
		return s
	}
	half := (limit - len(mark)) / 2
	return strings.ToValidUTF8(s[:half]+mark+s[len(s)-half:], "")
}

// Harmless returns s as UTF-8 that cannot drive a terminal. Frameworks and MCP clients print what the model reads.
func Harmless(s string) string {
	if strings.Contains(s, "\x1b[") {
		s = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`).ReplaceAllString(s, "")
	}
	s = withLF(s)
	return strings.Map(func(r rune) rune {
		if text.Active(r) && r != '\n' && r != '\t' {
			return utf8.RuneError
		}
		return r
	}, s)
}
