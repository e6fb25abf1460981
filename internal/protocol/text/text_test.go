package text

import (
	"os/exec"
	"testing"
	"time"
)

func TestNormalize(t *testing.T) {
	for in, want := range map[string]string{
		"é\nb\n": "é\nb\n", "é\r\nb\n": "é\nb\n", "\uFEFFé\r\n": "é\n", "é\rb\r": "é\nb\n", "a\rb\n": "a\rb\n",
		"\xff\xfe\xe9\x00\r\x00\n\x00": "é\n", "\xfe\xff\x00\xe9": "é", "binary\r\n\x00": "binary\r\n\x00",
	} {
		if got, changes := Normalize([]byte(in)); string(got) != want || (len(changes) > 0) != (in != want) {
			t.Errorf("%q became %q, with %q", in, got, changes)
		}
	}
}

func TestLineAndQuote(t *testing.T) {
	if got := Line("é\n\x1b\xff\u202e\uFFFD"); got != `é\n\x1b\xff\u202e`+"\uFFFD" {
		t.Error(got)
	}
	for _, word := range []string{"", "plain", "a b", "it's", "a$(id)b", "~", "*", "a\nb"} {
		if got, err := exec.Command("sh", "-c", Command([]string{"printf", "%s", word})).Output(); string(got) != word {
			t.Errorf("%q came back as %q, %v", word, got, err)
		}
	}
}

func TestUnits(t *testing.T) {
	for in, want := range map[string]time.Duration{
		"90": 90 * time.Second, "1.5": 1500 * time.Millisecond, "2M": 2 * time.Minute, "1h 30m": 90 * time.Minute,
		"7d": 168 * time.Hour,
		"-1": -1, "-1s": -1, "nan": -1, "inf": -1, "1e99": -1, "": -1, "1,5": -1, "5md": -1,
	} {
		if got, err := ParseDuration(in); (err != nil) != (want < 0) || err == nil && got != want {
			t.Errorf("%q is %v, %v", in, got, err)
		}
	}
	for in, want := range map[string]int64{"4096": 4096, "512M": 512 << 20, "2GiB": 2 << 30, "1.5 gb": 3 << 29, "1,5G": -1,
		"-1": -1, "lots": -1, "": -1, "99999999T": -1} {
		if got, err := ParseSize(in); (err != nil) != (want < 0) || err == nil && got != want {
			t.Errorf("%q is %v, %v", in, got, err)
		}
	}
}
