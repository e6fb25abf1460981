package job

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// The stated limits of a run's labels. The size is that of KEY=VALUE.
const (
	MaxLabels    = 32
	MaxLabelSize = 256
)

// Labels are the user's tags on a run. They stay in the host's ledger: they are not signed, and no machine sees them.
type Labels map[string]string

// ParseLabels reads labels that are written KEY=VALUE.
func ParseLabels(written []string) (Labels, error) {
	labels := Labels{}
	for _, label := range written {
		key, value, hasValue := strings.Cut(label, "=")
		key = strings.TrimSpace(key)
		if !hasValue {
			return nil, fmt.Errorf("the label %.60q has no value; write it like task=plots", label)
		}
		if old, repeated := labels[key]; repeated && old != strings.TrimSpace(value) {
			return nil, fmt.Errorf("the label %.60q is given two values; give it one", key)
		}
		labels[key] = strings.TrimSpace(value)
	}
	return labels, labels.Check()
}

// Check says why a run cannot have these labels.
func (l Labels) Check() error {
	if len(l) > MaxLabels {
		return fmt.Errorf("a run has at most %d labels, with those of its workspace; give fewer", MaxLabels)
	}
	for key, value := range l {
		switch label := key + "=" + value; {
		case key == "" || strings.Contains(key, "="):
			return fmt.Errorf("%.60q cannot be the key of a label; write it like task=plots", key)
		case len(label) > MaxLabelSize:
			return fmt.Errorf("the label %.40q… is over %d bytes; shorten it", label, MaxLabelSize)
		case !utf8.ValidString(label) || strings.ContainsRune(label, 0):
			return fmt.Errorf("the label %.60q is not text; write it in UTF-8", label)
		}
	}
	return nil
}

// With returns the labels of both. Where they have the same key, more wins.
func (l Labels) With(more Labels) Labels {
	if len(l) == 0 {
		return more
	}
	both := maps.Clone(l)
	maps.Copy(both, more)
	return both
}

// Written returns each as KEY=VALUE, sorted.
func (l Labels) Written() (written []string) {
	for _, key := range slices.Sorted(maps.Keys(l)) {
		written = append(written, key+"="+l[key])
	}
	return written
}

// A Submission is what the host is told of a job beside its signed statement.
type Submission struct {
	// These are as in Run.
	Wait      time.Duration `json:"wait,omitempty"`
	InputSize int64         `json:"input_size,omitempty"`
	Picked    bool          `json:"picked,omitempty"`
	Labels    Labels        `json:"labels,omitempty"`
	Title     string        `json:"title,omitempty"`
	// Secrets has the values of the job's secrets, or of its live workspace's.
	Secrets map[string]string `json:"secrets,omitempty"`
}
