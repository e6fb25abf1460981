package job

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// presets has the hosts that each service's usual clients need.
var presets = map[string][]string{
	"@pypi":   {"pypi.org", "files.pythonhosted.org"},
	"@npm":    {"registry.npmjs.org"},
	"@debian": {"deb.debian.org", "security.debian.org"},
	"@github": {
		"github.com", "api.github.com", "codeload.github.com",
		"raw.githubusercontent.com", "objects.githubusercontent.com", "release-assets.githubusercontent.com",
	},
	"@huggingface": {"huggingface.co", "*.huggingface.co", "hf.co", "*.hf.co"},
}

// ParseRules is ParseRule for what may also be a preset, such as @pypi.
func ParseRules(s string) (rules []Rule, _ error) {
	hosts := []string{s}
	if name := strings.ToLower(strings.TrimSpace(s)); strings.HasPrefix(name, "@") {
		if hosts = presets[name]; hosts == nil {
			names := strings.Join(slices.Sorted(maps.Keys(presets)), ", ")
			return nil, fmt.Errorf("there is no preset %.40q; choose from %s, or name the hosts", s, names)
		}
	}
	for _, host := range hosts {
		rule, err := ParseRule(host)
		if err != nil {
			return nil, err
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

// PresetFor returns the preset that admits a canonical host, if there is one.
func PresetFor(host string) string {
	for name := range presets {
		rules, _ := ParseRules(name)
		if slices.ContainsFunc(rules, func(r Rule) bool { return r.Covers(host) }) {
			return name
		}
	}
	return ""
}
