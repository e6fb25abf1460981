package s3test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"playpen/storage/bucket"
)

// A Lax is a bucket in memory that obeys every request, signed or not, and fails when told to.
// It is only for those faults. What a working service does is tested on a Server.
type Lax struct {
	bucket.Settings

	mu      sync.Mutex
	objects map[string]string
	refuse  func(*http.Request) (status int, message string)
}

// NewLax starts one on loopback, until the test ends. It needs no other program.
func NewLax(t *testing.T) *Lax {
	l := &Lax{objects: map[string]string{}}
	server := httptest.NewServer(http.HandlerFunc(l.handle))
	t.Cleanup(server.Close)
	l.Settings = bucket.Settings{Endpoint: server.URL, Name: "playpen", Key: newKey()}
	return l
}

// Refuse has each request put to refuse first, one at a time. A status of 0, or a nil refuse, lets it through.
func (l *Lax) Refuse(refuse func(*http.Request) (status int, message string)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refuse = refuse
}

// Holds counts the objects whose ID starts with prefix.
func (l *Lax) Holds(prefix string) (n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key := range l.objects {
		if strings.HasPrefix(key, "runs/"+prefix) {
			n++
		}
	}
	return n
}

func (l *Lax) handle(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	l.mu.Lock()
	defer l.mu.Unlock()
	fail := func(status int, code, message string) {
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", code, message)
	}
	if l.refuse != nil {
		if status, message := l.refuse(r); status != 0 {
			fail(status, "Refused", message)
			return
		}
	}
	keyOf := func(path string) string { return strings.TrimPrefix(path, "/"+l.Name+"/") }
	key, source := keyOf(r.URL.Path), r.Header.Get("X-Amz-Copy-Source")
	switch object, exists := l.objects[key]; {
	case err != nil:
		fail(http.StatusBadRequest, "IncompleteBody", "")
	case r.Method == http.MethodPut && source != "":
		l.objects[key] = l.objects[keyOf(source)]
	case r.Method == http.MethodPut:
		l.objects[key] = string(body)
	case r.Method == http.MethodDelete:
		delete(l.objects, key)
		w.WriteHeader(http.StatusNoContent)
	case key == "":
		fmt.Fprint(w, "<ListBucketResult>")
		for key := range l.objects {
			if strings.HasPrefix(key, r.URL.Query().Get("prefix")) {
				fmt.Fprintf(w, "<Contents><Key>%s</Key></Contents>", key)
			}
		}
		fmt.Fprint(w, "</ListBucketResult>")
	case !exists:
		fail(http.StatusNotFound, "NoSuchKey", "")
	default:
		w.Header().Set("Last-Modified", "Mon, 02 Jan 2006 15:04:05 GMT")
		w.Header().Set("Content-Length", fmt.Sprint(len(object)))
		fmt.Fprint(w, object)
	}
}
