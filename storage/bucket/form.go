package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/minio/minio-go/v7"
)

// copySource turns a PUT into a copy of any object, on services that obey it unsigned.
const copySource = "X-Amz-Copy-Source"

// A grantForm says which headers a grant signs beside the length. Services differ in which they take.
type grantForm struct {
	sha256 bool
	// md5 is left out for Cloudflare R2, which refuses a request with two checksums.
	md5 bool
	// once signs If-None-Match, which Backblaze B2 and others do not implement.
	once bool
	// noCopy signs an empty copySource, so that it can be given no value. SeaweedFS needs
	// that, as it copies even for a key that cannot read. Others refuse such a grant.
	noCopy bool
}

var (
	// fullForm is that of the embedded bucket.
	fullForm = grantForm{sha256: true, md5: true, once: true}

	// serviceForms are tried in this order. None does without the SHA-256: a machine states
	// the MD5 itself, so that alone would not tie the bytes to their key.
	serviceForms = []grantForm{
		{sha256: true, md5: true, once: true, noCopy: true},
		fullForm,
		{sha256: true, once: true, noCopy: true},
		{sha256: true, once: true},
		{sha256: true, noCopy: true},
		{sha256: true},
	}
)

// A GrantError says why machines cannot upload to a service that works for the host.
type GrantError struct{ cause, next string }

func (e *GrantError) Error() string { return e.cause + "; " + e.next }

const useViaHost = "set via_host = true under [bucket], so that machines upload to the host instead"

// withForm returns the same bucket, whose grants have that form.
func (b *Service) withForm(form grantForm) *Service {
	other := &Service{settings: b.settings, client: b.client, presigner: b.presigner, transport: b.transport}
	other.form.Store(&form)
	return other
}

// learnForm finds the strictest form of grant that the service takes.
func (b *Service) learnForm(ctx context.Context) error {
	p := newProber(ctx, b, b.transport)
	defer b.Drop(p.id) //nolint:errcheck // It holds a few bytes.
	var lastRefusal minio.ErrorResponse
	for _, form := range serviceForms {
		p.bucket = b.withForm(form)
		if p.stored(p.grant()) {
			if err := p.checkExact(form, lastRefusal); err != nil {
				return err
			}
			b.form.Store(&form)
			return nil
		}
		if p.err != nil {
			return p.err
		}
		if !refusesRequest(p.answer.StatusCode) {
			return p.refusal()
		}
		// This form asked for less than those before it, so its refusal is nearer to the cause.
		if !form.noCopy {
			lastRefusal = p.answer
		}
	}

	// A grant with no checksum is never handed out. It only tells whether the key is to blame.
	p.bucket = b.withForm(grantForm{})
	if p.stored(p.grant()) {
		cause := fmt.Sprintf("the bucket refuses a grant with a SHA-256 checksum (%s), and one without could store any bytes",
			describe(lastRefusal))
		return &GrantError{cause, useViaHost}
	}
	return cmp.Or(p.err, p.refusal())
}

// refusesRequest reports whether a status is about the request, and not about the state of the service.
func refusesRequest(status int) bool {
	switch status {
	case http.StatusRequestTimeout, http.StatusTooManyRequests:
		return false
	case http.StatusNotImplemented:
		return true
	}
	return status/100 == 4
}

// checkExact tests that a form which leaves out a header still stores its own bytes once, and does nothing else.
// The refusal is the service's answer to the fuller form.
func (p *prober) checkExact(form grantForm, refusal minio.ErrorResponse) error {
	if form.md5 && form.once {
		return nil
	}
	if err := roundTrip(p.ctx, p.bucket, p.id, objectOf(p.secret)); err != nil {
		return err
	}
	excess := p.try(grantMisuses)
	if p.storesEachRepeat(p.grant()) {
		excess = append(excess, "store any number of copies, as the bucket keeps every version")
	}
	if p.err != nil || len(excess) == 0 {
		return p.err
	}
	missing := "both Content-MD5 and a SHA-256 checksum"
	if !form.once {
		missing = "If-None-Match"
	}
	cause := fmt.Sprintf("the bucket refuses a grant with %s (%s), and the grant that it takes could also %s",
		missing, describe(refusal), strings.Join(excess, ", "))
	return &GrantError{cause, useViaHost}
}

// refusal explains why the last grant, which was sent as it was issued, stored nothing.
func (p *prober) refusal() error {
	cause := fmt.Sprintf("the bucket refuses a fair grant (%s)", describe(p.answer))
	status := p.answer.StatusCode
	switch {
	case status/100 == 2:
		return errors.New("the bucket accepts an upload and then does not hold it; use another service")
	case status == http.StatusNotImplemented:
		return &GrantError{cause, useViaHost}
	case refusesRequest(status):
		return &GrantError{cause, "check the key that signs grants, its right to put, and any quota"}
	}
	return &GrantError{cause, remedy(p.answer)}
}

// describe gives a service's own words, cut short.
func describe(answer minio.ErrorResponse) string {
	words := strings.TrimSpace(answer.Code + " " + answer.Message)
	if words == "" {
		words = http.StatusText(answer.StatusCode)
	}
	return fmt.Sprintf("%d %.200q", answer.StatusCode, words)
}
