package service

import (
	"fmt"
	"slices"
	"strings"
)

// quote returns s as one word of a systemd unit, given that checkText has passed it.
func quote(s string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%").Replace(s) + `"`
}

// execLines returns the lines of a unit that start command with the variables in env, each NAME=VALUE.
func execLines(command, env []string) (string, error) {
	if err := checkText(slices.Concat(env, command)...); err != nil {
		return "", err
	}
	if strings.ContainsAny(command[0], `"'\`) {
		return "", fmt.Errorf("systemd starts no program with a quote or a backslash in its path; move %s elsewhere",
			command[0])
	}
	words := make([]string, len(command))
	for i, word := range command {
		words[i] = quote(word)
	}
	lines := "ExecStart=:" + strings.Join(words, " ") + "\n" // The colon keeps systemd from expanding variables.
	for _, variable := range env {
		lines += "Environment=" + quote(variable) + "\n"
	}
	return lines, nil
}
