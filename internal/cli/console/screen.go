package console

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"playpen/internal/protocol/text"
)

// These list all that a program may do to the screen. Whatever is not here is dropped: the title, the clipboard, the
// window's size and place, the scrollback, the palette, fonts, the printer, the bell, and any question to the terminal
// whose answer is more than numbers.
var (
	// allowedControls are backspace, tab, the line ends, and the two that switch between character sets.
	allowedControls = "\b\t\n\v\f\r\x0e\x0f"
	// allowedEscape matches what may follow ESC: saving the cursor, scrolling, the keypad, and line drawing.
	allowedEscape = text.NewPattern(`^([78DEM=>]|[()][0B])$`)
	// allowedCommand matches what may follow ESC [, but for the private modes.
	allowedCommand = text.NewPattern(`^(` + strings.Join([]string{
		`[0-9:;]*m`,                     // Colours and styles.
		"[0-9]{0,4}[A-GIZ`ade]",         // Moving the cursor.
		`[0-9]{0,4}(;[0-9]{0,4})?[Hfr]`, // Placing it, and the region that scrolls.
		`[su]`, `[0-6]? q`,              // Saving it, and its shape.
		`[0-9]{0,4}[@LMPSTXb]`, `4[hl]`, // Inserting, deleting, scrolling and repeating.
		`[012]?[JK]`,   // Erasing.
		`[56]n`, `0?c`, // Asking where the cursor is, and what kind of terminal this is.
	}, "|") + `)$`)
	privateModes = text.NewPattern(`^\?[0-9;]+[hl]$`)
	// allowedModes has each private mode with the letter that puts it back.
	allowedModes = map[string]string{
		"1": "l", "5": "l", "7": "h", "12": "l", "25": "h", // Arrow keys, reverse video, wrapping, and the cursor.
		"9": "l", "1000": "l", "1002": "l", "1003": "l", "1004": "l", "1006": "l", "1015": "l", // The mouse and the focus.
		"2004": "l", "2026": "l", // Bracketed paste, and drawing all at once.
	}
	alternateScreens = []string{"47", "1047", "1049"}
)

// plainText ends colours and line drawing.
const plainText = "\x1b[0m\x1b(B\x0f"

// maxCommand is the length of the longest sequence that is passed on.
const maxCommand = 128

type screenState int

const (
	inText    screenState = iota
	inEscape              // After ESC.
	inCommand             // After ESC [.
	inString              // In a sequence that carries text, such as a title. No such sequence is allowed.
)

// A screenFilter lets a full-screen program draw inside the window, and do nothing else. It passes a sequence on only
// when it has read all of it, so the terminal is never left in the middle of one.
type screenFilter struct {
	state screenState
	// partial is the start of a character, and sequence what has been read of one after its opening.
	partial, sequence []byte
	out               []byte

	// midLine says that the cursor may not be at the start of an empty line.
	midLine bool
	// alternate has the alternate screens that are on, and undo the sequences that put back all else that was changed.
	alternate, undo map[string]bool
}

func newScreenFilter() *screenFilter {
	return &screenFilter{alternate: map[string]bool{}, undo: map[string]bool{}}
}

// filter returns what the terminal may have of p. The result is good until the next call.
func (f *screenFilter) filter(p []byte) []byte {
	in := append(f.partial, p...)
	f.out = f.out[:0]
	for utf8.FullRune(in) {
		r, n := utf8.DecodeRune(in)
		f.take(r)
		in = in[n:]
	}
	f.partial = append(f.partial[:0], in...)
	return f.out
}

func (f *screenFilter) take(r rune) {
	const cancel, substitute, endOfString = 0x18, 0x1a, 0x9c
	switch {
	case r == escape:
		f.state, f.sequence = inEscape, f.sequence[:0]
	case r == cancel || r == substitute:
		f.state = inText
	case f.state == inString && (r == '\a' || r == endOfString):
		f.state = inText
	case f.state == inString && r != '\n': // A line end ends it too, so that a stray opening does not hide all the rest.
	case f.state == inText || r < ' ' || r > '~':
		f.state = inText
		f.takeText(r)
	case f.state == inEscape:
		f.takeEscape(byte(r))
	default:
		f.takeCommand(byte(r))
	}
}

func (f *screenFilter) takeText(r rune) {
	if text.Active(r) && !strings.ContainsRune(allowedControls, r) {
		return
	}
	f.out = utf8.AppendRune(f.out, r)
	if r == '\n' || r >= ' ' {
		f.midLine = r != '\n'
	}
}

// hold adds b to the sequence, unless that is too long already to be allowed.
func (f *screenFilter) hold(b byte) {
	if len(f.sequence) < maxCommand {
		f.sequence = append(f.sequence, b)
	}
}

func (f *screenFilter) takeEscape(b byte) {
	isFirst := len(f.sequence) == 0
	switch {
	case isFirst && b == '[':
		f.state = inCommand
	case isFirst && strings.IndexByte("]P_^Xk", b) >= 0:
		f.state = inString
	case b < '0': // More is to come.
		f.hold(b)
	default:
		f.hold(b)
		f.state = inText
		if allowedEscape().Match(f.sequence) {
			f.pass("\x1b" + string(f.sequence))
		}
	}
}

func (f *screenFilter) takeCommand(b byte) {
	f.hold(b)
	if b < '@' { // More is to come.
		return
	}
	f.state = inText
	switch command := string(f.sequence); {
	case allowedCommand().MatchString(command):
		f.pass("\x1b[" + command)
	case privateModes().MatchString(command):
		for mode := range strings.SplitSeq(command[1:len(command)-1], ";") {
			f.setMode(mode, b)
		}
	}
}

// pass lets an allowed sequence through, and notes how to undo it.
func (f *screenFilter) pass(sequence string) {
	f.out = append(f.out, sequence...)
	switch sequence[len(sequence)-1] {
	case '=':
		f.undo["\x1b>"] = true
	case 'h':
		f.undo["\x1b[4l"] = true
	case 'q':
		f.undo["\x1b[0 q"] = true
	case 'r':
		f.undo["\x1b7\x1b[r\x1b8"] = true // Setting the region moves the cursor, so that is saved and restored.
	}
}

// setMode turns a private mode on with the letter h, or off with l, if it is allowed.
func (f *screenFilter) setMode(mode string, letter byte) {
	if back, allowed := allowedModes[mode]; allowed {
		f.undo["\x1b[?"+mode+back] = true
	} else if slices.Contains(alternateScreens, mode) {
		f.alternate[mode] = letter == 'h'
	} else {
		return
	}
	f.out = append(f.out, "\x1b[?"+mode+string(letter)...)
}

// restore returns what puts the terminal back as it was. Leaving an alternate screen moves the cursor, and brings back
// the colours from before it. So that comes first, and only if one is on.
func (f *screenFilter) restore() (sequences string) {
	for _, mode := range alternateScreens {
		if f.alternate[mode] {
			sequences += "\x1b[?" + mode + "l"
		}
	}
	return sequences + strings.Join(slices.Sorted(maps.Keys(f.undo)), "") + f.freshLine()
}

// freshLine returns what makes the next text readable, and puts it on a line of its own.
func (f *screenFilter) freshLine() string {
	if f.midLine {
		f.midLine = false
		return plainText + "\r\n"
	}
	return plainText + "\r"
}
