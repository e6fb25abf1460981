//go:build linux

package sandbox

import (
	"cmp"
	"maps"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"

	"playpen/internal/machine/egress"
	"playpen/provisioning/site"
)

// variables returns the image's variables, then Playpen's over those, then the command's own.
func (spec Spec) variables(proxy *egress.Proxy, own map[string]string) map[string]string {
	env := map[string]string{}
	maps.Copy(env, spec.Env)
	wheels := WheelsDir
	if spec.Unconfined {
		wheels = spec.Wheels
		env["HOME"], env["PATH"] = spec.Home, spec.Home+"/.local/bin:"+spec.commands(wheels)
		env["USER"] = strconv.Itoa(os.Getuid())
		if me, err := user.Current(); err == nil {
			env["USER"] = me.Username
		}
	}
	if proxy != nil {
		maps.Copy(env, proxy.Env())
	}
	spec.addSecretVariables(env)
	offline := !spec.Unconfined && spec.Network.IsZero()
	if spec.Wheels == "" {
		if offline {
			env["PIP_RETRIES"] = "0"
		}
		maps.Copy(env, own)
		return env
	}
	env["PIP_FIND_LINKS"] = (&url.URL{Scheme: "file", Path: wheels + "/" + site.Wheels}).String()
	if spec.Unconfined {
		env[site.Variable] = wheels
	} else if offline {
		env["PIP_NO_INDEX"] = "1"
	}
	maps.Copy(env, own)
	env["PYTHONPATH"] = strings.TrimSuffix(wheels+"/"+site.Hook+":"+env["PYTHONPATH"], ":")
	return env
}

// addStartupFiles lets each Python find the wheel set, if there is one, whatever becomes of PYTHONPATH.
func addStartupFiles(spec Spec) error {
	if spec.Wheels == "" {
		return nil
	}
	home, err := os.OpenRoot(spec.Home)
	if err != nil {
		return err
	}
	defer home.Close()
	chown := func(name string) error { return Chown(filepath.Join(spec.Home, name)) }
	for _, python := range site.Pythons(cmp.Or(spec.Root, "/")) {
		if err := site.AddToHome(home, python, chown); err != nil {
			return err
		}
	}
	return nil
}
