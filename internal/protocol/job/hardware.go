package job

import (
	"fmt"
	"net"
	"strings"

	"playpen/internal/protocol/text"
)

const (
	// maxParts is how many disks, and how many network cards, of one machine are kept.
	maxParts = 16
	// MaxSerial is the length of the longest serial number, in bytes.
	MaxSerial = 128
)

// Hardware is what a rescue system has found in its machine.
type Hardware struct {
	// Cards has the MAC addresses of the wired network cards.
	Cards []string `json:"cards,omitempty"`
	Disks []Disk   `json:"disks,omitempty"`
}

// A Disk is one that may be captured or restored.
type Disk struct {
	// Serial is empty if the disk gives none.
	Serial string `json:"serial,omitempty"`
	Model  string `json:"model,omitempty"`
	Size   int64  `json:"size"`
	// Removable says that it is on USB, or calls its medium removable.
	Removable bool `json:"removable,omitempty"`
}

func (d Disk) String() string {
	about := []string{"no model", text.Size(d.Size)}
	if d.Model != "" {
		about[0] = d.Model
	}
	if d.Removable {
		about = append(about, "removable")
	}
	if d.Serial != "" {
		about = append(about, fmt.Sprint("serial number ", d.Serial))
	}
	return strings.Join(about, ", ")
}

// Sanitized returns a machine's word on its hardware as the host keeps it: short, and safe to print.
func (h Hardware) Sanitized() Hardware {
	clean := Hardware{Cards: CleanCards(h.Cards)}
	for _, d := range h.Disks[:min(len(h.Disks), maxParts)] {
		d.Serial, d.Model = text.Clip(d.Serial, MaxSerial), text.Clip(d.Model, 80)
		clean.Disks = append(clean.Disks, d)
	}
	return clean
}

// CleanCards returns the first few of those MAC addresses that are valid, in their usual spelling.
func CleanCards(cards []string) (clean []string) {
	for _, card := range cards[:min(len(cards), maxParts)] {
		if mac, err := net.ParseMAC(card); err == nil {
			clean = append(clean, mac.String())
		}
	}
	return clean
}
