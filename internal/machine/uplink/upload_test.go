package uplink

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"playpen/internal/protocol/wire"
)

func TestOutsideBucketIsTrustedOnTheHostsWordAndTime(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	certificate := server.Certificate()
	named := wire.Bucket{Authority: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})}
	for want, welcome := range map[string]wire.Welcome{
		"404":               {Bucket: named, Now: certificate.NotAfter.Add(-time.Hour)},
		"expired":           {Bucket: named, Now: certificate.NotAfter.Add(time.Hour)},
		"unknown authority": {Now: time.Now()},
	} {
		response, err := newUploader(server.Listener.Addr(), welcome).Get(server.URL)
		got := ""
		if err != nil {
			got = err.Error()
		} else {
			got = response.Status
			response.Body.Close()
		}
		if !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
