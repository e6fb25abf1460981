package bucket

import (
	"context"
	"crypto/hmac"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"playpen/storage"
)

const (
	// Host is the name in the URL of a grant. Machines reach the host under many
	// addresses, so they send such a request to the one that they already use.
	Host = "bucket.playpen.invalid"

	name          = "playpen"
	region        = "us-east-1"
	grantLifetime = 15 * time.Minute
)

// Grant returns the URL and headers of a PUT that can store those bytes as
// runs/ID/SHA256, if nothing is there yet, and can do nothing else. The MD5 may be nil.
func (s *Server) Grant(ctx context.Context, id string, ref storage.Ref, md5sum []byte) (string, http.Header, error) {
	return presign(ctx, s.presigner, name, id, ref, md5sum, grantLifetime, fullForm)
}

// presign signs a PUT with the headers of that form.
func presign(ctx context.Context, signer *minio.Client, bucket, id string, ref storage.Ref, md5sum []byte,
	lifetime time.Duration, form grantForm,
) (string, http.Header, error) {
	folder, err := folderOf(id)
	if err != nil {
		return "", nil, err
	}
	// Only the embedded bucket is sure to check SHA-256, so only its grants may do without an MD5.
	withoutMD5 := md5sum == nil && signer.EndpointURL().Host == Host
	if len(md5sum) != md5.Size && !withoutMD5 || ref.Size <= 0 {
		return "", nil, errors.New("a grant needs a size and an MD5 digest")
	}
	header := http.Header{}
	header.Set("Content-Length", strconv.FormatInt(ref.Size, 10))
	if form.md5 && md5sum != nil {
		header.Set("Content-MD5", base64.StdEncoding.EncodeToString(md5sum))
	}
	if form.sha256 {
		header.Set("X-Amz-Checksum-Sha256", base64.StdEncoding.EncodeToString(ref.Digest[:]))
	}
	if form.once {
		header.Set("If-None-Match", "*")
	}
	if form.noCopy {
		header.Set(copySource, "")
	}
	u, err := signer.PresignHeader(ctx, http.MethodPut, bucket, folder+ref.Digest.String(), lifetime, nil, header)
	if err != nil {
		return "", nil, err
	}
	return u.String(), header, nil
}

// checkGrant verifies a request that is presigned with AWS Signature Version 4.
// minio-go makes these but cannot check them.
func (s *Server) checkGrant(r *http.Request, now time.Time) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil || r.Method != http.MethodPut || query.Get("X-Amz-SignedHeaders") != signedHeaders(r) {
		return errors.New("this bucket takes a presigned PUT and nothing else")
	}
	for header := range r.Header {
		// An unsigned header may be one such as x-amz-copy-source, which some servers obey.
		if strings.HasPrefix(header, "X-Amz-") && header != "X-Amz-Checksum-Sha256" {
			return errors.New("the request has a header that the grant does not cover")
		}
	}
	signature := query["X-Amz-Signature"]
	query.Del("X-Amz-Signature")
	if len(signature) != 1 || !hmac.Equal([]byte(signature[0]), []byte(s.sign(r, query))) {
		return errors.New("the request does not match its grant")
	}
	issued, err := time.Parse("20060102T150405Z", query.Get("X-Amz-Date"))
	seconds, _ := strconv.Atoi(query.Get("X-Amz-Expires"))
	if err != nil || now.After(issued.Add(time.Duration(seconds)*time.Second)) {
		return errors.New("the grant has expired")
	}
	return nil
}

// signedHeaders returns those that r's grant must cover.
func signedHeaders(r *http.Request) string {
	if r.Header.Values("Content-MD5") == nil {
		return "content-length;host;if-none-match;x-amz-checksum-sha256"
	}
	return "content-length;content-md5;host;if-none-match;x-amz-checksum-sha256"
}

func (s *Server) sign(r *http.Request, query url.Values) string {
	request := sha256.New()
	fmt.Fprintf(request, "%s\n%s\n%s\n", r.Method, s3utils.EncodePath(r.URL.Path),
		strings.ReplaceAll(query.Encode(), "+", "%20"))
	for header := range strings.SplitSeq(signedHeaders(r), ";") {
		value := strings.Join(r.Header.Values(header), ",")
		switch header {
		case "host":
			value = r.Host
		case "content-length":
			value = strconv.FormatInt(r.ContentLength, 10)
		}
		fmt.Fprintf(request, "%s:%s\n", header, value)
	}
	fmt.Fprintf(request, "\n%s\nUNSIGNED-PAYLOAD", signedHeaders(r))

	date := query.Get("X-Amz-Date")
	day, _, _ := strings.Cut(date, "T")
	scope := []string{day, region, "s3", "aws4_request"}
	toSign := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", date, strings.Join(scope, "/"), request.Sum(nil))
	key := []byte("AWS4" + s.secret)
	for _, part := range append(scope, toSign) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(part))
		key = mac.Sum(nil)
	}
	return hex.EncodeToString(key)
}
