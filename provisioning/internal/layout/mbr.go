package layout

import "io"

const protective = 0xEE

// An mbrEntry is one of the four 16-byte slots of a boot record.
type mbrEntry []byte

func (e mbrEntry) kind() byte     { return e[4] }
func (e mbrEntry) extended() bool { return e[4] == 0x05 || e[4] == 0x0F || e[4] == 0x85 }

func (e mbrEntry) span(base, sector int64) Span {
	return Span{base + int64(le.Uint32(e[8:]))*sector, int64(le.Uint32(e[12:])) * sector}
}

// mbrEntries returns the slots of a boot record, or nil if b is not one.
func mbrEntries(b []byte) (entries []mbrEntry) {
	if len(b) < 512 || le.Uint16(b[510:]) != 0xAA55 {
		return nil
	}
	for at := 446; at < 510; at += 16 {
		if b[at]&0x7F != 0 {
			return nil
		}
		entries = append(entries, b[at:at+16])
	}
	return entries
}

func readMBR(r io.ReaderAt, start []byte, size, sector int64) ([]Partition, error) {
	var primary, logical []Partition
	for i, e := range mbrEntries(start) {
		span := e.span(0, sector)
		switch {
		case e.kind() == 0 || e.kind() == protective || span.Length == 0:
		case !e.extended():
			primary = append(primary, Partition{Number: i + 1, Span: span})
		case span.End() > size:
			return nil, ErrCutShort
		case logical == nil:
			var err error
			if logical, err = readLogical(r, span, sector); err != nil {
				return nil, err
			}
		}
	}
	return append(primary, logical...), nil
}

// readLogical follows the chain of boot records in an extended partition.
func readLogical(r io.ReaderAt, outer Span, sector int64) (parts []Partition, _ error) {
	at := outer.Offset
	for range MaxPartitions - 4 {
		record, err := read(r, at, 512)
		entries := mbrEntries(record)
		if entries == nil {
			return parts, err
		}
		span := entries[0].span(at, sector)
		if entries[0].kind() != 0 && span.Length > 0 {
			parts = append(parts, Partition{Number: 5 + len(parts), Span: span})
		}
		next := entries[1].span(outer.Offset, sector).Offset
		if !entries[1].extended() || next == at || next >= outer.End() {
			break
		}
		at = next
	}
	return parts, nil
}
