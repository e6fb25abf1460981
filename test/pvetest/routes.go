package pvetest

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	taskPath     = regexp.MustCompile(`^GET /nodes/([^/]+)/tasks/([^/]+)/status$`)
	guestPath    = regexp.MustCompile(`^(\w+) /nodes/([^/]+)/(qemu|lxc)/(\d+)/(.+)$`)
	rollbackPath = regexp.MustCompile(`^POST snapshot/([^/]+)/rollback$`)
	snapshotName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{1,39}$`)
)

func (s *Server) route(r *http.Request) (any, *Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.state
	path, ok := strings.CutPrefix(r.URL.Path, "/api2/json")
	call := r.Method + " " + path
	unknown := &Fault{Code: 501, Reason: fmt.Sprintf("Method '%s' not implemented", call)}
	switch {
	case !ok:
		return nil, unknown
	case call == "GET /access/permissions":
		return g.permissions(r.Form.Get("path")), only(r.Form, "path")
	case call == "GET /cluster/resources":
		return g.resources(), only(r.Form, "type")
	}
	if m := taskPath.FindStringSubmatch(call); m != nil {
		return s.taskStatus(m[1], m[2])
	}
	m := guestPath.FindStringSubmatch(call)
	if m == nil {
		return nil, unknown
	}
	node, kind, vmid, call := m[2], m[3], m[4], m[1]+" "+m[5]
	admit := func(anyOf string, parameters ...string) *Fault {
		if vmid != strconv.Itoa(g.VMID) || !slices.ContainsFunc(strings.Split(anyOf, "|"), g.may) {
			return &Fault{Code: 403, Reason: fmt.Sprintf("Permission check failed (/vms/%s, %s)", vmid, anyOf)}
		}
		if node != g.Node || kind != g.pick("qemu", "lxc") {
			file := fmt.Sprintf("nodes/%s/%s/%s.conf", node, g.pick("qemu-server", "lxc"), vmid)
			return &Fault{Code: 500, Reason: "Configuration file '" + file + "' does not exist"}
		}
		return only(r.Form, parameters...)
	}
	var fault *Fault
	var answer func() (any, *Fault)
	switch m := rollbackPath.FindStringSubmatch(call); {
	case call == "GET snapshot":
		fault, answer = admit("VM.Audit"), func() (any, *Fault) { return g.snapshots(), nil }
	case call == "GET config":
		fault = admit("VM.Audit", "current", "snapshot")
		answer = func() (any, *Fault) { return g.config(r.Form.Get("snapshot")) }
	case call == "GET status/current":
		fault, answer = admit("VM.Audit"), func() (any, *Fault) { return s.status(), nil }
	case call == "POST snapshot":
		fault = admit("VM.Snapshot", strings.Fields("snapname description "+g.pick("vmstate", ""))...)
		answer = func() (any, *Fault) { return s.postSnapshot(r.Form) }
	case m != nil:
		fault = admit("VM.Snapshot|VM.Snapshot.Rollback", "start")
		answer = func() (any, *Fault) { return s.postRollback(m[1], r.Form.Get("start") == "1"), nil }
	case call == "POST status/start":
		fault, answer = admit("VM.PowerMgmt"), s.postStart
	case call == "POST status/stop":
		fault, answer = admit("VM.PowerMgmt"), func() (any, *Fault) { return s.begin(g.pick("qm", "vz")+"stop", s.stop), nil }
	default:
		fault = unknown
	}
	if fault != nil {
		return nil, fault
	}
	return answer()
}

func only(form url.Values, known ...string) *Fault {
	for name := range form {
		if !slices.Contains(known, name) {
			return badParameter(name, "property is not defined in schema and the schema does not allow additional properties")
		}
	}
	return nil
}

func badParameter(name, why string) *Fault {
	return &Fault{Code: 400, Reason: "Parameter verification failed.", Errors: map[string]string{name: why}}
}

func (g State) may(privilege string) bool { return slices.Contains(g.Privileges, privilege) }

func (g State) permissions(path string) any {
	held := map[string]int{}
	for _, privilege := range g.Privileges {
		held[privilege] = 0 // whether it propagates
	}
	all := map[string]map[string]int{fmt.Sprintf("/vms/%d", g.VMID): held}
	for _, other := range g.OtherPaths {
		all[other] = held
	}
	if path == "" {
		return all
	}
	if all[path] == nil {
		all[path] = map[string]int{}
	}
	return map[string]any{path: all[path]}
}

func (g State) resources() []any {
	if !g.may("VM.Audit") {
		return []any{}
	}
	// The status is as stale as can be.
	entry := map[string]any{
		"vmid": g.VMID, "node": g.Node, "name": g.Name, "type": g.pick("qemu", "lxc"),
		"template": bit(g.Template), "status": power(!g.Running),
	}
	if g.QuotedNumbers {
		entry["vmid"] = strconv.Itoa(g.VMID)
	}
	if g.Lock != "" {
		entry["lock"] = g.Lock
	}
	return []any{entry}
}

func (g State) snapshots() []any {
	all := []any{map[string]any{"name": "current", "description": "You are here!", "running": bit(g.Running)}}
	for i, s := range slices.Backward(g.Snapshots) {
		entry := map[string]any{"name": s.Name, "snaptime": 1_700_000_000 + i}
		if !g.Container {
			entry["vmstate"] = bit(s.RAM)
		}
		if s.Incomplete {
			entry["snapstate"] = "prepare"
		}
		all = append(all, entry)
	}
	return all
}

// status needs s.mu held.
func (s *Server) status() any {
	g := &s.state
	switch {
	case s.haPending && g.HAPolls > 0:
		g.HAPolls--
	case s.haPending && g.HAPolls == 0:
		s.haPending = false
		s.begin(g.pick("qm", "vz")+"start", s.start)
	}
	status := map[string]any{"status": power(g.Running), "ha": map[string]int{"managed": bit(g.HA)}}
	if g.Lock != "" {
		status["lock"] = g.Lock
	}
	return status
}

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}

func power(running bool) string {
	if running {
		return "running"
	}
	return "stopped"
}
