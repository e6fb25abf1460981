package text

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// ParseDuration reads "90" (seconds), "90s", "2m", "1h30m" or "7d". It refuses a negative one.
func ParseDuration(s string) (time.Duration, error) {
	t := strings.ToLower(strings.ReplaceAll(s, " ", ""))
	unit := time.Second
	if days, ok := strings.CutSuffix(t, "d"); ok {
		t, unit = days, 24*time.Hour
	}
	if n, err := strconv.ParseFloat(t, 64); err == nil && n >= 0 && n*float64(unit) < math.MaxInt64 {
		return time.Duration(n * float64(unit)), nil
	}
	if d, err := time.ParseDuration(t); err == nil && d >= 0 && unit == time.Second {
		return d, nil
	}
	return 0, fmt.Errorf("%.40q is not a length of time; write it like 90, 90s, 2m or 1h", s)
}

// ParseSize reads "4096", "512M" or "2GiB". Every unit is a power of 1,024, as in Docker.
func ParseSize(s string) (int64, error) {
	t := strings.TrimSuffix(strings.ToLower(strings.TrimSpace(s)), "b")
	if t = strings.TrimSuffix(t, "i"); strings.TrimRight(t, "kmgt") != t {
		t += "ib"
	}
	n, err := humanize.ParseBytes(t)
	if err != nil || n > math.MaxInt64 || strings.Contains(t, ",") {
		return 0, fmt.Errorf("%.40q is not a size; write it like 512M or 2GiB", s)
	}
	return int64(n), nil
}

// Size returns n bytes in a form for people, such as "1.5 MiB".
func Size(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

// Duration returns d without its zero parts, such as "10m".
func Duration(d time.Duration) string {
	s := strings.Replace(d.String(), "m0s", "m", 1)
	return strings.Replace(s, "h0m", "h", 1)
}
