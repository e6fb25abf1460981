package layout

// SmallestGPT returns the size of the smallest disk that holds all partitions of the disk
// that starts with head, and a backup GPT after them. It fails if there is no GPT.
func SmallestGPT(head []byte, sector int64) (size int64, ok bool) {
	g, ok := parseGPT(head, sector)
	if !ok {
		return 0, false
	}
	// Even a table with no partitions must have one usable sector.
	end := max(int64(len(head)), (lba(g.header[gptFirstUsable:])+1)*sector)
	for _, e := range g.slots() {
		if !isZero(e[:16]) { // An unused entry has no type.
			end = max(end, (lba(e[40:])+1)*sector)
		}
	}
	for _, e := range mbrEntries(head) {
		if e.kind() != protective {
			end = max(end, e.end(sector))
		}
	}
	return end + g.backup().Length, true
}

// MBREnd returns where the last entry of the MBR in head ends. Unlike Table.Partitions, that takes
// in an extended partition, and an entry of type 0, with which a hybrid ISO covers its content.
func MBREnd(head []byte, sector int64) (end int64) {
	for _, e := range mbrEntries(head) {
		end = max(end, e.end(sector))
	}
	return end
}

// end returns where an entry of the first boot record ends, or 0 if it is empty.
func (e mbrEntry) end(sector int64) int64 {
	if span := e.span(0, sector); span.Length > 0 {
		return span.End()
	}
	return 0
}

// FileSystemSize returns the size of the ext4 or swap that starts with these bytes, or 0 for anything else.
func FileSystemSize(start []byte) int64 {
	if super := ext4Super(start); super != nil {
		e := readExt4(super)
		return e.blocks * e.block
	}
	_, size := swapSizes(start)
	return size
}
