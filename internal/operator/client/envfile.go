package client

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/dotenv"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/storage"
)

// AddVariables adds those of some dotenv files, and then each NAME=VALUE or NAME, to the policy. A NAME alone takes
// our own value. A file's value for one of the policy's secrets stays here, and counts if we have none ourselves.
func (p *Policy) AddVariables(files, pairs []string) error {
	p.Env, p.SecretValues = map[string]string{}, map[string]string{}
	for _, file := range files {
		if err := p.addEnvFile(file); err != nil {
			return err
		}
	}
	for _, pair := range pairs {
		name, value, known := strings.Cut(pair, "=")
		if name == "" {
			return errors.New("a variable of --env has no name; write it as NAME=VALUE")
		}
		if !known {
			value, known = os.LookupEnv(name)
		}
		if !known {
			const format = "--env %.40q is not NAME=VALUE, nor a variable that is set here; export it, or give a value"
			return unlessAValue(name, fmt.Errorf(format, name))
		}
		p.Env[name] = value
	}
	return nil
}

// unlessAValue returns an error that quotes a name, unless the user has typed $KEY for KEY and it would show the key.
func unlessAValue(name string, err error) error {
	for _, variable := range os.Environ() {
		if holder, value, _ := strings.Cut(variable, "="); value == name && len(value) >= tellingLength {
			return fmt.Errorf("the value of $%s was given in place of a variable's name; write %[1]s with no $", holder)
		}
	}
	return err
}

func (p *Policy) addEnvFile(file string) error {
	f, err := os.Open(file)
	if err != nil {
		return unreadable(file, err)
	}
	defer f.Close()
	saved, err := storage.ReadLimited(f, file, 1<<20)
	if err != nil {
		return fmt.Errorf("--env-file: %w; name a dotenv file", err)
	}
	variables, err := parseEnvFile(saved)
	if err != nil {
		return fmt.Errorf("--env-file %s: %w", file, err)
	}
	for name, value := range variables {
		isSecret := slices.ContainsFunc(p.Secrets, func(given string) bool {
			secret, _ := job.ParseSecret(given)
			return secret.Name == name
		})
		if !isSecret {
			p.Env[name] = value
			continue
		}
		if value != "" {
			p.SecretFiles = append(p.SecretFiles, storage.RefOf(saved))
		}
		if os.Getenv(name) == "" {
			p.SecretValues[name] = value
		}
	}
	return nil
}

// parseEnvFile never quotes the file in an error, as the library would, since it may be full of secrets.
func parseEnvFile(saved []byte) (map[string]string, error) {
	errSyntax := errors.New("it is not a dotenv file; write each line as NAME=VALUE, and close every quote")
	saved, _ = text.Normalize(saved)
	// The library would take the comment of `NAME= # comment` for its value.
	content := regexp.MustCompile(`(?m)^([\w \t]+=)[ \t]+#.*`).ReplaceAllString(string(saved), "$1")

	// A $NAME stands only for the file's own. Any other is marked, and the first reading tells which are which.
	const unknown = "\x00"
	own, err := dotenv.UnmarshalWithLookup(content, func(string) (string, bool) { return unknown, true })
	_, hasNoName := own[""]
	if err != nil || hasNoName || strings.Contains(content, unknown) {
		return nil, errSyntax
	}
	variables, err := dotenv.UnmarshalWithLookup(content, func(name string) (string, bool) {
		_, isOwn := own[name]
		return unknown, !isOwn
	})
	if err != nil || len(variables) != len(own) { // A line with a name alone sets nothing this time.
		return nil, errSyntax
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if strings.Contains(variables[name], unknown) {
			const format = "the value of %.80s has a $ and a name that the file does not set; " +
				"put the value in single quotes to keep it as it is"
			return nil, fmt.Errorf(format, name)
		}
	}
	return variables, nil
}
