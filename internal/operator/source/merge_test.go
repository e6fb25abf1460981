package source

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aymanbagabas/go-udiff"
	"pgregory.net/rapid"
)

func TestMerge(t *testing.T) {
	const base = "a\nb\nc\nd\ne\n"
	for name, c := range map[string]struct{ yours, theirs, want string }{
		"apart":                  {"A\nb\nc\nd\ne\n", "a\nb\nc\nd\nE\nf\n", "A\nb\nc\nd\nE\nf\n"},
		"the same edit":          {"A\nb\nC\nd\ne\n", "a\nb\nC\nd\nE\n", "A\nb\nC\nd\nE\n"},
		"no end to the last":     {"A\nb\nc\nd\ne\n", "a\nb\nc\nd\ne", "A\nb\nc\nd\ne"},
		"the same line":          {"a\nB\nc\nd\ne\n", "a\nX\nc\nd\ne\n", ""},
		"neighbours":             {"a\nB\nc\nd\ne\n", "a\nb\nC\nd\ne\n", ""},
		"two insertions":         {base + "x\n", base + "y\n", ""},
		"an edit in a deletion":  {"a\ne\n", "a\nb\nC\nd\ne\n", ""},
		"overlapping deletions":  {"a\nd\ne\n", "a\nb\ne\n", ""},
		"other line ends":        {strings.ReplaceAll(base, "\n", "\r\n"), "a\nb\nC\nd\ne\n", ""},
		"one side is not a text": {"\x00\nb\nc\nd\ne\n", "a\nb\nc\nd\nE\n", ""},
	} {
		for _, sides := range [][2]string{{c.yours, c.theirs}, {c.theirs, c.yours}} {
			got, ok := merge([]byte(base), []byte(sides[0]), []byte(sides[1]))
			if ok != (c.want != "") || string(got) != c.want {
				t.Errorf("%s: got %q, %t", name, got, ok)
			}
		}
	}
}

func TestRepeatedLinesAreToldApart(t *testing.T) {
	rows := func(edited ...int) []byte {
		all := slices.Repeat([]string{"0,0\n"}, 30)
		for _, i := range edited {
			all[i] = fmt.Sprintln(i)
		}
		return []byte(strings.Join(all, ""))
	}
	if hunks := compareLines(rows(), rows(2, 28)); strings.Count(hunks, "\n-") != 2 {
		t.Errorf("the diff is\n%s", hunks)
	}
}

func TestManyEditsOnOneSideStillMerge(t *testing.T) {
	var base, theirs []string
	for i := range 2000 {
		base = append(base, strings.Repeat("x", i)+"\n")
		if theirs = append(theirs, base[i]); i%10 == 0 {
			theirs[i] = "changed\n"
		}
	}
	yours, want := slices.Clone(base), slices.Clone(theirs)
	yours[1005], want[1005] = "mine\n", "mine\n"
	join := func(lines []string) []byte { return []byte(strings.Join(lines, "")) }
	if got, ok := merge(join(base), join(yours), join(theirs)); !ok || string(got) != string(join(want)) {
		t.Errorf("the merge has failed (%t), or differs", !ok)
	}
}

// someText returns a text that is hard to compare, the same for each seed.
func someText(seed int) string {
	pieces := []string{"a\n", "b\n", "c\r\n", "\n", "@@ -1 +1 @@\n", "\\ x\n", "+++ b\n", "-\n", "d", "\xff"}
	join := func(parts []string) string { return strings.Join(parts, "") }
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 30), join).Example(seed)
}

func TestEditsLeadFromOneTextToTheOther(t *testing.T) {
	for seed := range 2000 {
		before, after := someText(2*seed), someText(2*seed+1)
		if got, err := udiff.Apply(before, editsBetween([]byte(before), []byte(after))); got != after {
			t.Fatalf("from %q to %q gives %q, %v", before, after, got, err)
		}
	}
}
