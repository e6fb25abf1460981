package home

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// BucketConfig is [bucket] in a host's config.toml. Left out, it means the embedded bucket.
type BucketConfig struct {
	Endpoint        string `toml:"endpoint"`
	Name            string `toml:"name"`
	Region          string `toml:"region"`
	CredentialsFile string `toml:"credentials_file"`
	CAFile          string `toml:"ca_file"`
	ViaHost         bool   `toml:"via_host"`
}

const bucketTemplate = `
# Results go to a bucket in this folder. To use an S3 service instead, fill this
# in and run ` + "`playpen doctor`" + `. Other settings must stay above it.
# [bucket]
# endpoint = "https://s3.example.org"
# name = "playpen"
# region = "us-east-1"
# credentials_file = "keys/bucket.credentials"
`

// maxAuthority lets the certificates fit in a control message.
const maxAuthority = 512 << 10

func (b BucketConfig) check() error {
	if b == (BucketConfig{}) {
		return nil
	}
	if b.Endpoint == "" || b.Name == "" || b.CredentialsFile == "" {
		return errors.New("[bucket] needs endpoint, name and credentials_file; " +
			"give all three, or take it out to use the embedded bucket")
	}
	if _, err := b.endpoint(); err != nil {
		return err
	}
	if !regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{1,61}[A-Za-z0-9]$`).MatchString(b.Name) {
		return fmt.Errorf("the bucket's name is %q; give the name alone, 3 to 63 letters, digits, dots and hyphens", b.Name)
	}
	if !regexp.MustCompile(`^[A-Za-z0-9._-]*$`).MatchString(b.Region) {
		return fmt.Errorf("the bucket's region is %q; give one such as \"us-east-1\"", b.Region)
	}
	return nil
}

// endpoint takes an address with no scheme to mean HTTPS. Its error does not repeat
// the setting, which may hold a password.
func (b BucketConfig) endpoint() (*url.URL, error) {
	address := strings.TrimRight(strings.TrimSpace(b.Endpoint), "/")
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	u, err := url.Parse(address)
	isHTTP := err == nil && (u.Scheme == "https" || u.Scheme == "http")
	if !isHTTP || !isHost(u.Hostname()) || !strings.EqualFold(address, u.Scheme+"://"+u.Host) {
		return nil, errors.New(`the bucket's endpoint is not an address such as "https://s3.example.org:9000"; ` +
			"leave out the bucket's name, any path and any password")
	}
	u.Host = strings.ToLower(u.Host)
	return u, nil
}

// Exposed reports whether results would cross a network unencrypted.
func (b BucketConfig) Exposed() bool {
	u, err := b.endpoint()
	return err == nil && u.Scheme == "http" && !isLoopback(u.Hostname())
}

// OutsideBucket is [bucket] with its files read. It converts to bucket.Settings; importing
// that here would add an S3 client to the runner.
type OutsideBucket struct {
	Endpoint, Name, Region string
	Key, GrantKey          accessKey
	Authority              []byte
	ViaHost                bool
}

// OutsideBucket reads the files that [bucket] names. With no [bucket] it returns the zero value.
func (h Host) OutsideBucket(c HostConfig) (o OutsideBucket, _ error) {
	b := c.Bucket
	if b == (BucketConfig{}) {
		return o, nil
	}
	u, err := b.endpoint()
	if err != nil {
		return o, err
	}
	// To another machine, a loopback address would be that machine itself.
	unreachable := isLoopback(u.Hostname()) && !c.LoopbackOnly()
	o = OutsideBucket{Endpoint: u.String(), Name: b.Name, Region: b.Region, ViaHost: b.ViaHost || unreachable}
	if b.CAFile != "" {
		if o.Authority, err = readCertificates(h.Resolve(b.CAFile)); err != nil {
			return o, fmt.Errorf("the bucket's ca_file: %w; correct it in %s", err, h.ConfigFile())
		}
	}
	o.Key, o.GrantKey, err = readCredentials(h.Resolve(b.CredentialsFile))
	return o, err
}

// Resolve returns the file that a path in config.toml means.
func (h Host) Resolve(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if user, err := os.UserHomeDir(); err == nil {
			return filepath.Join(user, rest)
		}
	}
	if filepath.IsAbs(path) {
		return path
	}
	return h.path(path)
}
