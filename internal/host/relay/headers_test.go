package relay

import (
	"net/http"
	"strings"
	"testing"
)

func TestARequestsHeadersAreBounded(t *testing.T) {
	r := newRig(t, func(http.ResponseWriter, *http.Request) {})
	credential := "Authorization: " + placeholder + "\r\n"
	for _, row := range []struct {
		headers string
		status  int
	}{
		{strings.Repeat("A: b\r\n", maxHeaders), http.StatusOK},
		{strings.Repeat("A: b\r\n", maxHeaders+1), http.StatusRequestHeaderFieldsTooLarge},
		{strings.Repeat(credential, maxCredentials), http.StatusOK},
		{strings.Repeat(credential, maxCredentials+1), http.StatusRequestHeaderFieldsTooLarge},
		{"A: " + strings.Repeat("b", 15<<10) + "\r\n", http.StatusOK},
		{"A: " + strings.Repeat("b", 17<<10) + "\r\n", http.StatusRequestHeaderFieldsTooLarge},
	} {
		request := "GET / HTTP/1.1\r\nHost: " + server + "\r\n" + row.headers + "\r\n"
		response, err := http.ReadResponse(r.open(server, server, request), nil)
		if err != nil {
			t.Fatal(err)
		}
		if response.Body.Close(); response.StatusCode != row.status {
			t.Errorf("%d bytes of %.20q: %s", len(row.headers), row.headers, response.Status)
		}
	}
}
