package host

// bucketFor returns where l's machine uploads. A local VM reaches nothing but the host.
func (h *Host) bucketFor(l *live) Bucket {
	if m := h.machines[l.Machine]; m != nil && m.plan.Pool != "" {
		return h.Embedded
	}
	return h.Bucket
}
