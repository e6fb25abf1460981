package job

import (
	"slices"
	"time"

	"playpen/internal/protocol/pattern"
	"playpen/storage/tree"
)

// MaxReadSize is the largest file that ActionRead returns. Its caller holds all of it in memory.
const MaxReadSize = 64 << 20

// AnswerFile is the output in which ActionList, ActionStat and ActionChanges answer, as JSON.
const AnswerFile = "answer.json"

// A FileInfo is what ActionStat and ActionList say of a file. But for IsLink, it describes what a link leads to.
type FileInfo struct {
	Name     string    `json:"name"`
	IsFolder bool      `json:"is_folder"`
	IsLink   bool      `json:"is_link"`
	Size     int64     `json:"size"`
	Mode     uint32    `json:"mode"`
	Modified time.Time `json:"modified"`
}

// A Baseline is the stdin of ActionSync and ActionChanges. It says what the workspace was sent before.
type Baseline struct {
	Entries []tree.Entry `json:"entries"`
	// Ignored spares the machine from searching and sending what the host would throw away.
	Ignored pattern.Rules `json:"ignored,omitempty"`
	// Deleted lists the entries that the user no longer has. Any other that a job lacks is only kept at home now.
	Deleted []string `json:"deleted,omitempty"`
}

// ChangesTo returns what ActionSync changes in a workspace, if its job has those files.
func (b Baseline) ChangesTo(files *tree.Index) ([]tree.Change, error) {
	base, err := tree.New(b.Entries)
	if err != nil {
		return nil, err
	}
	deleted := slices.Sorted(slices.Values(b.Deleted))
	return slices.DeleteFunc(tree.Compare(base, files), func(c tree.Change) bool {
		_, isDeleted := slices.BinarySearch(deleted, c.Path)
		return !c.New.Exists() && !isDeleted
	}), nil
}

// Changes is the answer of ActionChanges. The content of each new file is another of the run's outputs.
type Changes struct {
	// Changes have no Old, which the host knows.
	Changes []tree.Change `json:"changes"`
	// LeftOut lists the files that an index cannot hold.
	LeftOut []Skipped `json:"left_out"`
}

// ExitBothChanged is the exit status of an ActionSync that has written nothing, because that would have overwritten
// a change in the workspace. The run's value names the files.
const ExitBothChanged = 3
