package proxmox

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const (
	maxReply  = 16 << 20 // the list of guests takes under 1 KiB for each
	maxHeader = 64 << 10
	readTries = 3
)

// A client talks to Proxmox about one guest.
type client struct {
	guest   Guest
	address string
	token   token
	timing  timing
	// A bare transport follows no redirect and uses no proxy.
	transport *http.Transport
}

func newClient(g Guest, t timing) (*client, error) {
	address, err := parseAddress(g.URL)
	if err != nil {
		return nil, err
	}
	if err := g.validate(); err != nil {
		return nil, err
	}
	config, err := g.tlsConfig()
	if err != nil {
		return nil, err
	}
	token, err := readToken(g.TokenFile)
	if err != nil {
		return nil, err
	}
	return &client{guest: g, address: address, token: token, timing: t, transport: &http.Transport{
		TLSClientConfig:        config,
		TLSHandshakeTimeout:    t.request,
		MaxResponseHeaderBytes: maxHeader,
		// A POST cannot be repeated, so it must not meet a connection that the server has closed.
		DisableKeepAlives: true,
	}}, nil
}

// An outage is a request that got no answer from the node. It may have taken effect.
type outage struct{ address, words string }

func (o outage) Error() string {
	return fmt.Sprintf("no answer from Proxmox at %s (%s); "+
		"check the host and port in --url, and that the guest's node is up", o.address, o.words)
}

// get reads path into data, and rides out a short outage.
func (c *client) get(ctx context.Context, path string, data any) error {
	for try := 1; ; try++ {
		err := c.call(ctx, http.MethodGet, path, nil, data)
		if !errors.As(err, new(outage)) || try == readTries {
			return err
		}
		if !pause(ctx, c.timing.retry) {
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		}
	}
}

// call makes one request, and decodes the reply's "data" member into data.
func (c *client) call(ctx context.Context, method, path string, form url.Values, data any) error {
	resp, body, err := c.exchange(ctx, method, path, form) //nolint:bodyclose // It is closed already.
	var untrusted *tls.CertificateVerificationError
	switch {
	case errors.As(err, &untrusted):
		return c.untrusted(untrusted)
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("%w: %w", ctx.Err(), outage{c.address, "gave up waiting"})
	case err != nil:
		return outage{c.address, c.clean(err.Error())}
	case len(body) > maxReply:
		return fmt.Errorf("%s sent a reply of over %d MiB; check that --url names Proxmox VE", c.address, maxReply>>20)
	}
	var reply struct {
		Data    json.RawMessage
		Message string
		Errors  map[string]string
	}
	malformed := json.Unmarshal(body, &reply)
	if resp.StatusCode != http.StatusOK {
		return c.httpError(resp, reply.Message, reply.Errors)
	}
	if malformed != nil || string(reply.Data) == "null" || json.Unmarshal(reply.Data, data) != nil {
		return c.strange()
	}
	return nil
}

// exchange returns the response and its body, of which it reads at most one byte more than maxReply.
func (c *client) exchange(ctx context.Context, method, path string, form url.Values) (*http.Response, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timing.request)
	defer cancel()
	base := url.URL{Scheme: "https", Host: c.address, Path: "/api2/json"}
	// A strings.Reader has a known length. Proxmox refuses a chunked body.
	req, err := http.NewRequestWithContext(ctx, method, base.String()+path, strings.NewReader(form.Encode()))
	if err != nil {
		return nil, nil, err
	}
	req.Header.Set("Authorization", "PVEAPIToken="+c.token.id+"="+c.token.secret)
	if len(form) > 0 {
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return nil, nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReply+1))
	return resp, body, err
}

// httpError explains a status other than 200. The reason phrase holds the first line of
// Proxmox's explanation, and only newer versions send all of it as message.
func (c *client) httpError(resp *http.Response, message string, fields map[string]string) error {
	code := resp.StatusCode
	if strings.TrimSpace(message) == "" {
		message = strings.TrimPrefix(resp.Status, strconv.Itoa(code))
	}
	for _, field := range slices.Sorted(maps.Keys(fields)) {
		message += " (" + field + ": " + strings.TrimSpace(fields[field]) + ")"
	}
	words := c.clean(fmt.Sprintf("%d %s", code, message))
	switch {
	case code/100 == 3:
		return fmt.Errorf("%s answered with a redirect (%s), which is never followed; "+
			"give --url the address of Proxmox itself", c.address, words)
	case code == http.StatusUnauthorized:
		return fmt.Errorf("the token %s was refused by Proxmox (%s); "+
			"check the secret in %s, and its expiry with `pveum user token list %s`",
			c.token.id, words, c.guest.TokenFile, quote(c.token.user))
	// 595 to 599 come from a node that could not pass the request on.
	case code >= 502 && code <= 504, code >= 595:
		return outage{c.address, words}
	}
	return c.refused(words)
}

func (c *client) strange() error {
	return fmt.Errorf("the reply from %s is not that of Proxmox's API; check that --url names Proxmox VE", c.address)
}
