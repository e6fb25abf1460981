package layout

import "io"

const errRAID = doubt("it is a member of a RAID array, whose other members must agree with it")

// findRAID returns the offset of the metadata that makes r a member of a RAID array, or -1.
// Most kinds lie near the end, so the start of a member can look like a plain disk or file system.
func findRAID(r io.ReaderAt, size, sector int64) (int64, error) {
	const md, mdBigEndian, ddf = "\xfc\x4e\x2b\xa9", "\xa9\x2b\x4e\xfc", "\xde\x11\xde\x11"
	const kib = 1 << 10
	for _, mark := range []struct {
		offset int64
		magic  string
	}{
		{size/(64*kib)*(64*kib) - 64*kib, md}, // Linux md 0.90.
		{size/(64*kib)*(64*kib) - 64*kib, mdBigEndian},
		{size/(4*kib)*(4*kib) - 8*kib, md}, // Linux md 1.0.
		{4 * kib, md},                      // Linux md 1.2, which can leave an older header before it.
		{(size/sector - 2) * sector, "Intel Raid ISM Cfg Sig. "},
		{(size/512 - 1) * 512, ddf},
	} {
		length := int64(len(mark.magic))
		if mark.offset < 0 || mark.offset+length > size {
			continue
		}
		found, err := read(r, mark.offset, length)
		if err != nil {
			return -1, err
		}
		if string(found) == mark.magic {
			return mark.offset, nil
		}
	}
	return -1, nil
}
