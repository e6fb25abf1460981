package host

import "playpen/internal/protocol/wire"

// checkSpace says why no new run is taken. Those that were accepted go on regardless.
func (h *Host) checkSpace() error {
	if h.CheckSpace == nil {
		return nil
	}
	if err := h.CheckSpace(); err != nil {
		return wire.Final("%v", err)
	}
	return nil
}
