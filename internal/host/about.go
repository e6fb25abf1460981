package host

import "playpen/internal/protocol/wire"

// Runners returns what each waiting runner has said of itself, by machine.
func (h *Host) Runners() map[string]wire.About {
	h.mu.Lock()
	defer h.mu.Unlock()
	runners := map[string]wire.About{}
	for name, s := range h.waiting {
		runners[name] = s.about
	}
	return runners
}
