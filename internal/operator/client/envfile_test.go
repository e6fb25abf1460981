package client

import (
	"maps"
	"strings"
	"testing"
)

func TestEnvFileIsReadAsPeopleSaveIt(t *testing.T) {
	t.Setenv("OURS", "our own")
	for saved, want := range map[string]string{
		"A=b":                         "b",
		"\uFEFF# Keys\r\n\r\nA=b\r\n": "b",
		"\xff\xfeA\x00=\x00b\x00":     "b",
		"export A = b  \n":            "b",
		"A=b # one # two\n":           "b",
		"A= # Fill this in.\n":        "",
		"A=#fff\n":                    "#fff",
		"A=b==\n":                     "b==",
		`A={"é": 1}`:                  `{"é": 1}`,
		`A="say \"hi\""`:              `say "hi"`,
		`A=C:\new`:                    `C:\new`,
		"A=\"one\ntwo\"\n":            "one\ntwo",
		"A='pa$OURS'\n":               "pa$OURS",
		"A=5$\n":                      "5$",
		"A=one\nA=${A}/two\n":         "one/two",
		"A=${OURS:-none}\n":           "none",
		"A=b${OURS:+c}\n":             "b",
		"A= # $5\nA=${A:-b}":          "b",
		"A='one\nB= # two'\n":         "one\nB= # two",
		"# It's A=\"\nA=b\n# \"\n":    "b",
	} {
		got, err := parseEnvFile([]byte(saved))
		if err != nil || !maps.Equal(got, map[string]string{"A": want}) {
			t.Errorf("%q gave %q, %v", saved, got, err)
		}
	}
	for saved, want := range map[string]string{
		"A=hush$OURS\n":     "line 1 has a $",
		"A=$hush\nhush=b":   "line 1 has a $",
		"B='\n'\nA=$A:hush": "line 3 has a $",
		"A=pa$hush\n":       "line 1 has a $",
		"A=\"hush\n":        "close every quote",
		"A=b\nhush\n":       "line 2 is not",
		"=hush\n":           "NAME=VALUE",
		"set A=hush\n":      "NAME=VALUE",
		`{"A": "hush"}`:     "NAME=VALUE",
		"A=hush\x00\n":      "NAME=VALUE",
	} {
		_, err := parseEnvFile([]byte(saved))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q gave %v", saved, err)
		}
	}
}
