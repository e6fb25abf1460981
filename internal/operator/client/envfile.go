package client

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"strings"

	"github.com/compose-spec/compose-go/v2/dotenv"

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
		if !p.hasSecret(name) {
			p.Env[name] = value
			continue
		}
		for other, otherValue := range variables {
			if !p.hasSecret(other) && holdsSecret(otherValue, value) {
				return wouldGiveAway("the variable "+other+" of "+file, name)
			}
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

var (
	// envStatement matches a line, or the several that a quoted value takes.
	envStatement = text.NewPattern(`(?m)^[^#=:\n]*[=:][ \t]*("(\\(?s:.)|[^"\\])*"|'(\\(?s:.)|[^'\\])*').*|^.+`)
	// onlyAComment matches `NAME= # comment`, where the library would take the comment for the value.
	onlyAComment = text.NewPattern(`^([\w \t]+=)[ \t]+#.*`)
)

// parseEnvFile never quotes the file in an error, as the library would, since it may be full of secrets.
func parseEnvFile(saved []byte) (map[string]string, error) {
	saved, _ = text.Normalize(saved)
	content, variables := string(saved), map[string]string{}
	for _, at := range envStatement().FindAllStringIndex(content, -1) {
		if err := addStatement(variables, content[at[0]:at[1]]); err != nil {
			return nil, fmt.Errorf("line %d %w", 1+strings.Count(content[:at[0]], "\n"), err)
		}
	}
	return variables, nil
}

// addStatement lets a $NAME stand only for one of the variables so far, and never for one of our own.
func addStatement(variables map[string]string, statement string) error {
	statement = onlyAComment().ReplaceAllString(statement, "$1")
	hasUnset := false
	found, err := dotenv.UnmarshalWithLookup(statement, func(name string) (string, bool) {
		value, isSet := variables[name]
		withDefault := `\$\{` + regexp.QuoteMeta(name) + `:?[-+]`
		if isSet || regexp.MustCompile(withDefault).MatchString(statement) {
			return value, isSet
		}
		hasUnset = true
		return "", true
	})
	_, hasNoName := found[""]
	switch {
	case hasUnset:
		return errors.New("has a $ and a name that no earlier line sets; put the value in single quotes to keep it as it is")
	case err != nil || hasNoName || strings.Contains(statement, "\x00"):
		return errors.New("is not valid in a dotenv file; write it as NAME=VALUE, and close every quote")
	}
	maps.Copy(variables, found)
	return nil
}
