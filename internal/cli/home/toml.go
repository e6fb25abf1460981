package home

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"playpen/internal/protocol/text"
	"playpen/storage"
)

const configVersion = 1

func readSettings(path string) ([]byte, error) {
	data, err := storage.ReadFile(path, 1<<20)
	data, _ = text.Normalize(data)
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
		return fmt.Errorf("%s, line %d: unknown setting %q; %s",
			path, line, strings.Join(first.Key(), "."), settingHint(reflect.TypeOf(v), first.Key()))
	case errors.As(err, &wrong):
		line, _ := wrong.Position()
		cause := strings.TrimPrefix(wrong.Error(), "toml: ")
		if strings.Contains(cause, "struct field") { // The library speaks of Go types here.
			cause = "the value is of the wrong type (text goes in quotes, numbers do not, lists go in brackets)"
		}
		lines := strings.Split(string(data), "\n")
		content := lines[min(line, len(lines))-1]
		if strings.ContainsAny(content, "\u00a0\u202f\u200b“”‘’") {
			cause = "it has a no-break space or a curly quote, as word processors make them"
		}
		return fmt.Errorf("%s, line %d (%s): %s; correct that line",
			path, line, text.Clip(strings.TrimSpace(content), 60), cause)
	}
	return fmt.Errorf("%s: %s; correct the file", path, strings.TrimPrefix(err.Error(), "toml: "))
}

// settingHint says what was probably meant by a key that the struct top does not have.
func settingHint(top reflect.Type, key []string) string {
	settings, depth := settingsOf(top), 0
	for ; depth < len(key)-1 && settings[strings.ToLower(key[depth])] != nil; depth++ {
		settings = settingsOf(settings[strings.ToLower(key[depth])])
	}
	if depth > 0 && settingsOf(top)[strings.ToLower(key[depth])] != nil {
		return fmt.Sprintf("move that line above [%s]", key[0])
	}
	names := slices.Sorted(maps.Keys(settings))
	if meant := text.Nearest(key[depth], names); meant != "" {
		return "did you mean " + meant + "?"
	}
	return "the settings there are " + strings.Join(names, ", ")
}

func settingsOf(table reflect.Type) map[string]reflect.Type {
	settings := map[string]reflect.Type{}
	if table.Kind() == reflect.Pointer {
		table = table.Elem()
	}
	if table.Kind() == reflect.Struct {
		for field := range table.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("toml"), ","); name != "" && name != "-" {
				settings[name] = field.Type
			}
		}
	}
	return settings
}
