package client

import (
	"fmt"
	"maps"
	"os"
	"strings"

	"github.com/joho/godotenv"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/storage"
)

// AddVariables adds those of some dotenv files, and then each NAME=VALUE or NAME, to the policy. A NAME alone takes
// our own value. A file's value for one of the policy's secrets stays here, and counts if we have none ourselves.
func (p *Policy) AddVariables(files, pairs []string) error {
	p.Env, p.SecretValues = map[string]string{}, map[string]string{}
	for _, file := range files {
		variables, err := readEnvFile(file)
		if err != nil {
			return err
		}
		maps.Copy(p.Env, variables)
	}
	for _, given := range p.Secrets {
		secret, _ := job.ParseSecret(given)
		if value, inFile := p.Env[secret.Name]; inFile && os.Getenv(secret.Name) == "" {
			p.SecretValues[secret.Name] = value
		}
		delete(p.Env, secret.Name)
	}
	for _, pair := range pairs {
		name, value, known := strings.Cut(pair, "=")
		if !known {
			value, known = os.LookupEnv(name)
		}
		if !known || name == "" {
			return fmt.Errorf("--env %.40q is not NAME=VALUE, nor a variable that is set here; export it, or give a value", pair)
		}
		p.Env[name] = value
	}
	return nil
}

// readEnvFile never quotes the file in an error, as the library would, since it may be full of secrets.
func readEnvFile(file string) (map[string]string, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, unreadable(file, err)
	}
	defer f.Close()
	saved, err := storage.ReadLimited(f, file, 1<<20)
	if err != nil {
		return nil, fmt.Errorf("--env-file: %w; name a dotenv file", err)
	}
	saved, _ = text.Normalize(saved)
	variables, err := godotenv.UnmarshalBytes(append(saved, '\n'))
	_, hasNoName := variables[""]
	if err != nil || hasNoName {
		return nil, fmt.Errorf("%s is not a dotenv file; write each line as NAME=VALUE, and close every quote", file)
	}
	return variables, nil
}
