package tree

import (
	"bytes"
	"errors"
	"regexp"
	"strconv"

	"playpen/storage"
)

// A Patch makes one encoded Index out of another. It needs no trust, since the result is used only under its digest.
type Patch struct {
	Base  storage.Ref `json:"base"`
	Steps []Step      `json:"steps"`
}

// A Step adds Text, and then Length bytes of the base, starting at From.
type Step struct {
	Text   string `json:"text,omitempty"`
	From   int    `json:"from"`
	Length int    `json:"length"`
}

// entryEnd is where an encoded Index is cut into entries. A path may hold it too, which only makes shorter parts.
var entryEnd = []byte("},")

// NewPatch returns the Patch from base to next, or nil if that would take more than about limit bytes.
func NewPatch(base, next []byte, limit int) *Patch {
	const stepSize = 32
	offsets, offset := make(map[string]int, bytes.Count(base, entryEnd)), 0
	for entry := range bytes.SplitAfterSeq(base, entryEnd) {
		offsets[string(entry)] = offset
		offset += len(entry)
	}

	p := &Patch{Base: storage.RefOf(base), Steps: []Step{{}}}
	for entry := range bytes.SplitAfterSeq(next, entryEnd) {
		step := &p.Steps[len(p.Steps)-1]
		if bytes.HasPrefix(base[step.From+step.Length:], entry) {
			step.Length += len(entry)
			continue
		}
		if step.Length > 0 {
			p.Steps, limit = append(p.Steps, Step{}), limit-stepSize
			step = &p.Steps[len(p.Steps)-1]
		}
		if from, isOld := offsets[string(entry)]; isOld {
			step.From, step.Length = from, len(entry)
		} else {
			step.Text, limit = step.Text+string(entry), limit-len(entry)
		}
		if limit < 0 {
			return nil
		}
	}
	return p
}

// Apply returns what the Patch makes of base, which must be no more than limit bytes.
func (p *Patch) Apply(base []byte, limit int64) ([]byte, error) {
	var next []byte
	for _, step := range p.Steps {
		fitsBase := step.From >= 0 && step.Length >= 0 && step.Length <= len(base)-step.From
		if !fitsBase || int64(len(next)+len(step.Text)+step.Length) > limit {
			return nil, errors.New("the patch does not fit its index")
		}
		next = append(append(next, step.Text...), base[step.From:][:step.Length]...)
	}
	return next, nil
}

// Content returns the content of the entries that the base lacks.
func (p *Patch) Content() (refs []storage.Ref) {
	encodedRef := regexp.MustCompile(`"sha256":"(\w+)","size":(\d+)`)
	for _, step := range p.Steps {
		for _, found := range encodedRef.FindAllStringSubmatch(step.Text, -1) {
			digest, _ := storage.ParseDigest(found[1])
			size, _ := strconv.ParseInt(found[2], 10, 64)
			refs = append(refs, storage.Ref{Digest: digest, Size: size})
		}
	}
	return refs
}
