package pvetest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// A Fault is a reply other than the usual one.
type Fault struct {
	Code   int               // 0 drops the connection
	Reason string            // its first line is the reason phrase
	Errors map[string]string // about parameters
	Header http.Header
	Body   string // in place of Proxmox's JSON
	Stall  bool   // no reply until the client gives up
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	// Until the body is read, the request's context misses a client that leaves.
	malformed := r.ParseForm()
	var fault *Fault
	if s.hooks.Request != nil {
		fault = s.hooks.Request(r)
	}
	switch {
	case fault != nil:
	case len(r.TransferEncoding) > 0:
		fault = &Fault{Code: 501, Reason: "chunked transfer encoding not supported"}
	case r.Header.Get("Authorization") != "PVEAPIToken="+s.Token:
		select {
		case <-time.After(s.State().RejectionDelay):
		case <-r.Context().Done():
		}
		fault = &Fault{Code: 401, Reason: "Authentication failed!", Body: "\n"}
	case malformed != nil:
		fault = &Fault{Code: 400, Reason: "bad request"}
	default:
		var data any
		if data, fault = s.route(r); fault == nil {
			w.Header().Set("Content-Type", "application/json;charset=UTF-8")
			_ = json.NewEncoder(w).Encode(map[string]any{"data": data}) // the client may have left
			return
		}
	}
	s.fail(w, r, *fault)
}

// fail writes the reply by hand, as net/http chooses its own reason phrases.
func (s *Server) fail(w http.ResponseWriter, r *http.Request, f Fault) {
	if f.Stall {
		<-r.Context().Done()
	}
	if f.Stall || f.Code == 0 {
		panic(http.ErrAbortHandler)
	}
	if f.Body == "" {
		reply := map[string]any{"data": nil}
		if !s.State().OldVersion {
			reply["message"] = f.Reason + "\n"
		}
		if f.Errors != nil {
			reply["errors"] = f.Errors
		}
		body, _ := json.Marshal(reply) // only strings
		f.Body = string(body)
	}
	conn, out, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer conn.Close()
	phrase, _, _ := strings.Cut(f.Reason, "\n")
	fmt.Fprintf(out, "HTTP/1.1 %d %s\r\nConnection: close\r\nContent-Length: %d\r\n", f.Code, phrase, len(f.Body))
	_ = f.Header.Write(out)
	fmt.Fprint(out, "\r\n", f.Body)
	_ = out.Flush() // the client may have left
}
