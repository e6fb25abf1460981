package agent

import (
	"fmt"
	"maps"
	"os"

	"playpen/internal/cli/home"
	"playpen/internal/operator/client"
	"playpen/internal/operator/client/ignore"
)

// A workDir is a folder whose files go to the workspace, once for each change, and in which outputs land.
type workDir struct {
	path string
	// seen is as in Memory, and fresh is what will be added to it if the files reach the workspace.
	seen, fresh map[string]string
	leftOut     ignore.LeftOut
}

// CheckWorkDir refuses a folder that lies in the host's own.
func CheckWorkDir(dir string, h home.Host) error {
	inside, err := liesIn(dir, string(h))
	if inside {
		return fmt.Errorf("work_dir %s is in $PLAYPEN_HOME, which holds the host's keys; choose another folder", dir)
	}
	return err
}

func (w *workDir) copyChanges(c *Copier) error {
	if err := CheckWorkDir(w.path, c.home); err != nil {
		return err
	}
	if err := os.MkdirAll(w.path, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(w.path)
	if err != nil {
		return err
	}
	defer root.Close()
	rules, err := ignore.Open(w.path, ignore.Options{WithoutGit: true})
	if err != nil {
		return err
	}
	w.fresh = map[string]string{}
	return walk(root, ".", rules, c.home, func(name string, why ignore.Reason) error {
		stamp := stampOf(root, name)
		if stamp == w.seen[name] {
			return nil
		}
		if why == ignore.None {
			w.fresh[name] = stamp
			return c.copy(root, name)
		}
		// The manual says that hidden files stay behind, so they need no note.
		if !isHidden(name) && w.seen[name] != leftOutStamp {
			w.fresh[name] = leftOutStamp
			w.leftOut.Add(name, why)
		}
		return nil
	})
}

// leftOutStamp marks a file that the model has been told was not sent.
const leftOutStamp = "left out"

// seenAfter returns what the workspace has once the changes have reached it, and those outputs have come from it.
func (w *workDir) seenAfter(landed []string) map[string]string {
	seen := map[string]string{}
	maps.Copy(seen, w.seen)
	maps.Copy(seen, w.fresh)
	if root, err := os.OpenRoot(w.path); err == nil {
		defer root.Close()
		for _, name := range landed {
			seen[name] = stampOf(root, name)
		}
	}
	return seen
}

// stampOf returns a text that changes whenever the file does. It is empty if the file has gone.
func stampOf(root *os.Root, name string) string {
	info, err := root.Lstat(name)
	if err != nil {
		return ""
	}
	return client.Stamp(info)
}
