package home

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"playpen/internal/text"
	"playpen/storage"
)

const configVersion = 1

func readSettings(path string) ([]byte, error) {
	data, err := storage.ReadFile(path, 1<<20)
	data, _ = text.Mend(data)
	return data, err
}

// decodeSettings fills the struct that v points to, and names the line of any mistake.
func decodeSettings(path string, data []byte, v any) error {
	head := struct{ Version int }{configVersion}
	if toml.Unmarshal(data, &head) == nil && head.Version != configVersion {
		return fmt.Errorf("%s: %w", path, &storage.VersionError{Got: head.Version, Want: configVersion})
	}
	err := toml.NewDecoder(bytes.NewReader(data)).DisallowUnknownFields().Decode(v)
	var unknown *toml.StrictMissingError
	var wrong *toml.DecodeError
	switch {
	case err == nil:
		return nil
	case errors.As(err, &unknown):
		first := unknown.Errors[0]
		line, _ := first.Position()
		return fmt.Errorf("%s, line %d: unknown setting %q; the settings are %s", path, line, strings.Join(first.Key(), "."), settingsOf(v))
	case errors.As(err, &wrong):
		line, _ := wrong.Position()
		cause := strings.TrimPrefix(wrong.Error(), "toml: ")
		if strings.Contains(cause, "struct field") { // The library speaks of Go types here.
			cause = "the value is of the wrong type (text goes in quotes, numbers do not, lists go in brackets)"
		}
		lines := strings.Split(string(data), "\n")
		if strings.ContainsAny(lines[min(line, len(lines))-1], "\u00a0\u202f\u200b“”‘’") {
			cause = "it has a no-break space or a curly quote, as word processors make them"
		}
		return fmt.Errorf("%s, line %d (%s): %s; correct that line", path, line, text.Clip(strings.TrimSpace(lines[min(line, len(lines))-1]), 60), cause)
	}
	return fmt.Errorf("%s: %s; correct the file", path, strings.TrimPrefix(err.Error(), "toml: "))
}

func settingsOf(v any) string {
	var names []string
	for field := range reflect.TypeOf(v).Elem().Fields() {
		names = append(names, field.Tag.Get("toml"))
	}
	return strings.Join(names, ", ")
}
