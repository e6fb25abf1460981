package bucket

import (
	"context"
	"net/http"
)

// copySource turns a PUT into a copy of any object, on services that obey it unsigned.
const copySource = "X-Amz-Copy-Source"

// A grantForm is how a Service signs its grants.
type grantForm = int32

const (
	formUnknown grantForm = iota
	// formStrict also signs an empty copySource, so that it can be given no value. SeaweedFS needs
	// that, as it copies even for a key that cannot read. Others refuse such a grant.
	formStrict
	formPlain
)

// learnForm finds the strictest form of grant that the service takes.
func (b *Service) learnForm(ctx context.Context) error {
	p := &prober{ctx: ctx, transport: b.transport, id: newProbeID()}
	defer b.Drop(p.id) //nolint:errcheck // It holds a few bytes.
	for _, form := range []grantForm{formStrict, formPlain} {
		trying := &Service{settings: b.settings, client: b.client, presigner: b.presigner}
		trying.form.Store(form)
		if p.bucket = trying; p.stored(p.grant()) {
			b.form.Store(form)
			return nil
		}
		// Only a refusal says anything about the form.
		if p.err != nil || p.status/100 != 4 || p.status == http.StatusTooManyRequests {
			break
		}
	}
	p.ok(p.refusal())
	return p.err
}
