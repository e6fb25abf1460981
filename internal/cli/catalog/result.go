package catalog

import (
	"bytes"
	"fmt"

	"playpen/internal/cli/console"
	"playpen/internal/protocol/text"
	"playpen/provisioning"
)

// A result is what verify and restore report.
type result struct {
	Image  string `json:"image"`
	Target string `json:"target"`
	provisioning.Report
}

func (r result) print(out console.Printer, lines []string) error {
	if out.AsJSON {
		return out.JSON(r)
	}
	if r.BytesLeftOut > 0 {
		lines = append(lines, leftOutLine(r.Target, r.BytesLeftOut))
	}
	if r.Quick {
		const skipped = "--quick skipped %s of free space and disk beyond the image; anything hidden there remains"
		lines = append(lines, fmt.Sprintf(skipped, text.Size(r.BytesSkipped)))
	}
	for _, line := range lines {
		if err := out.Print("%s", line); err != nil {
			return err
		}
	}
	return nil
}

func leftOutLine(target string, size int64) string {
	return fmt.Sprintf("%s holds every partition, but has no room for %s of data that the image has after them",
		target, text.Size(size))
}

func (r result) verifyLines() []string {
	if r.Identical {
		return []string{fmt.Sprintf("%s is identical to %s", r.Target, r.Image)}
	}
	lines := append([]string{fmt.Sprintf("%s has drifted from %s", r.Target, r.Image)}, r.driftLines()...)
	return append(lines, fmt.Sprintf("  [%s] %s", r.driftMap(), text.Size(r.Size)),
		"  # differs   + differs in free space only   . no drift found")
}

func (r result) restoreLines() []string {
	if r.BytesWritten == 0 {
		return []string{fmt.Sprintf("%s is already identical to %s; nothing was written", r.Target, r.Image)}
	}
	head := fmt.Sprintf("restored %s to %s: fetched %s, wrote and read back %s",
		r.Target, r.Image, text.Size(r.BytesFetched), text.Size(r.BytesWritten))
	lines := append([]string{head}, r.driftLines()...)
	if r.BytesZeroed > 0 {
		const zeroed = "the device zeroed %s of free space unread; drift there is not counted"
		lines = append(lines, fmt.Sprintf(zeroed, text.Size(r.BytesZeroed)))
	}
	return lines
}

func (r result) driftLines() (lines []string) {
	for _, d := range r.Drift {
		line := fmt.Sprintf("  %s: %s", d.Where, text.Size(d.Bytes))
		if d.FreeBytes > 0 {
			line += fmt.Sprintf(" (%s in free space)", text.Size(d.FreeBytes))
		}
		lines = append(lines, line)
	}
	return lines
}

// driftMap draws the disk from left to right.
func (r result) driftMap() []byte {
	const width = 64
	cells := bytes.Repeat([]byte{'.'}, width)
	for _, s := range r.Ranges {
		for i := s.Offset * width / r.Size; i <= (s.Offset+s.Length-1)*width/r.Size; i++ {
			if !s.Free {
				cells[i] = '#'
			} else if cells[i] == '.' {
				cells[i] = '+'
			}
		}
	}
	return cells
}
