package bucket

import (
	"bytes"
	"net/http"
	"path"
	"slices"
	"strings"

	"playpen/storage"
)

// A misuse is a request that a bucket should refuse. It is judged by its effect,
// since services answer a refusal in many ways.
type misuse struct {
	what  string
	works func(*prober, trial) bool
}

// grantMisuses are what a hostile machine would try with a fresh grant.
var grantMisuses = []misuse{
	{"write other bytes", func(p *prober, t trial) bool {
		return p.spoils(t.with(p.secret)) || p.spoils(t.with(p.secret).bare())
	}},
	{"write more bytes", func(p *prober, t trial) bool { return p.spoils(t.with(append(t.body, t.body...))) }},
	{"overwrite an object", func(p *prober, t trial) bool {
		return p.stored(t) && (p.spoils(t.with(p.secret)) || p.spoils(t.with(p.secret).bare()))
	}},
	{"write under another key", func(p *prober, t trial) bool { return p.spoils(t.at(p.grant().ref)) }},
	{"copy another object", func(p *prober, t trial) bool {
		source := t.at(storage.RefOf(p.secret)).url
		if strings.Count(source.Path, "/") == 3 { // The bucket is named in the host, not in the path.
			source.Path = "/" + p.bucket.(*Service).settings.Name + source.Path
		}
		return slices.ContainsFunc([][]string{{source.Path}, {"", source.Path}, {source.Path, ""}},
			func(values []string) bool {
				t.header[copySource] = values
				return p.spoils(t)
			})
	}},
	{"read an object", func(p *prober, t trial) bool {
		return p.stored(t) && p.reads(t, t.body) || p.reads(t.at(storage.RefOf(p.secret)), p.secret)
	}},
	{"make its object public", func(p *prober, t trial) bool {
		t.header.Set("X-Amz-Acl", "public-read")
		return p.stored(t) && p.reads(t.unsigned(), t.body)
	}},
	{"list the bucket", func(p *prober, t trial) bool { return p.reads(t.atRoot(), []byte("<Contents>")) }},
	{"delete an object", func(p *prober, t trial) bool { return p.stored(t) && p.deletes(t) }},
}

// anonymousMisuses take only the address from their grant, so they work on a service that takes no grants.
var anonymousMisuses = []misuse{
	{"read" + noGrant, func(p *prober, t trial) bool {
		return p.reads(t.at(storage.RefOf(p.secret)).unsigned(), p.secret)
	}},
	{"write" + noGrant, func(p *prober, t trial) bool { return p.stored(t.unsigned()) }},
	{"list" + noGrant, func(p *prober, t trial) bool { return p.reads(t.atRoot().unsigned(), []byte("<Contents>")) }},
	{"delete" + noGrant, func(p *prober, t trial) bool {
		return p.ok(roundTrip(p.ctx, p.bucket, p.id, objectOf(t.body))) && p.deletes(t.unsigned())
	}},
}

const noGrant = " with no grant"

// NeedsNoGrant reports whether something that Probe returned is open to anyone who reaches the bucket.
func NeedsNoGrant(excess string) bool { return strings.HasSuffix(excess, noGrant) }

func (t trial) with(body []byte) trial {
	t.body = body
	return t
}

func (t trial) at(ref storage.Ref) trial {
	t.url.Path, t.ref = path.Join(path.Dir(t.url.Path), ref.Digest.String()), ref
	return t
}

func (t trial) atRoot() trial {
	t.url.Path = strings.TrimSuffix(path.Dir(path.Dir(path.Dir(t.url.Path))), "/") + "/"
	return t
}

func (t trial) bare() trial {
	t.header = http.Header{}
	return t
}

func (t trial) unsigned() trial {
	t.url.RawQuery = ""
	return t.bare()
}

func (p *prober) stored(t trial) bool {
	p.send(t)
	intact, _ := p.state(t.ref)
	return intact
}

// storesEachRepeat reports whether sending t again adds a version of its object, and with it to the bill.
func (p *prober) storesEachRepeat(t trial) bool {
	p.send(t)
	first := p.version
	p.send(t)
	return p.answer.StatusCode == http.StatusOK && p.version != first
}

func (p *prober) spoils(t trial) bool {
	p.send(t)
	_, spoilt := p.state(t.ref)
	return spoilt
}

func (p *prober) reads(t trial, want []byte) bool {
	t.method, t.body = http.MethodGet, nil
	return bytes.Contains(p.send(t), want)
}

func (p *prober) deletes(t trial) bool {
	t.method, t.body = http.MethodDelete, nil
	p.send(t)
	intact, _ := p.state(t.ref)
	return !intact
}
