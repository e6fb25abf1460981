package home

import (
	"fmt"
	"strings"
	"testing"
)

func TestAnUnknownSettingGetsItsLineAndAHint(t *testing.T) {
	type table struct {
		Region string `toml:"region"`
	}
	for file, says := range map[string]string{
		"# mine\nprot = 1":        `line 2: unknown setting "prot"; did you mean port?`,
		"colour = 1":              "the settings there are bucket, port",
		"[bukket]\nregion = 'a'":  `line 1: unknown setting "bukket"; did you mean bucket?`,
		"[bucket]\nregoin = 'a'":  `line 2: unknown setting "bucket.regoin"; did you mean region?`,
		"[Bucket]\n\nport = 7022": `line 3: unknown setting "Bucket.port"; move that line above [Bucket]`,
	} {
		var settings struct {
			Port   int    `toml:"port"`
			Bucket *table `toml:"bucket,omitempty"`
		}
		if err := decodeSettings("config.toml", []byte(file), &settings); !strings.Contains(fmt.Sprint(err), says) {
			t.Errorf("%q: %v", file, err)
		}
	}
}
