package agent

import (
	"context"
	"encoding/json"
	"path/filepath"
	"time"

	"playpen/internal/cli/home"
	"playpen/internal/protocol/job"
	"playpen/storage"
	"playpen/storage/tree"
)

const originsVersion = 1

// An origin is what a file in a WorkDir was in its workspace. The file itself cannot tell, since outputs land under
// safe names and with no execute bit, and nothing is ever deleted on the host.
type origin struct {
	// Landed says that it came from a workspace.
	Landed bool `json:"landed,omitempty"`
	// Name is its path there, if that is another. It is never used for anything but sending the file.
	Name       string `json:"name,omitempty"`
	Executable bool   `json:"executable,omitempty"`
	// DeletedAt is the file's time of modification when the workspace deleted its copy.
	DeletedAt time.Time `json:"deleted_at,omitzero"`
}

// origins is the host's record of one WorkDir. It lies with the records of what has landed, which gc keeps for as long
// as their Folder is there.
type origins struct {
	Version int               `json:"version"`
	Folder  string            `json:"folder"`
	Files   map[string]origin `json:"files"`
}

func (o origins) path(h home.Host) string {
	return filepath.Join(h.Landed(), storage.RefOf([]byte(o.Folder)).Digest.String()+".origins.json")
}

// readOrigins returns an empty record if there is none to read. The files then go as they are.
func readOrigins(h home.Host, w WorkDir) origins {
	folder, _ := resolve(string(w))
	empty := origins{Version: originsVersion, Folder: folder, Files: map[string]origin{}}
	var stored origins
	data, err := storage.ReadFile(empty.path(h), 4*job.MaxResultsSize)
	if err != nil || storage.DecodeVersioned(data, originsVersion, &stored) != nil || stored.Files == nil {
		return empty
	}
	for name, from := range stored.Files {
		if from.Name != "" && tree.CheckPath(from.Name) != nil {
			delete(stored.Files, name)
		}
	}
	return stored
}

// changeOrigins lets one conversation at a time change the record.
func changeOrigins(ctx context.Context, h home.Host, w WorkDir, change func(map[string]origin)) error {
	if err := storage.MakeDir(h.Landed()); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute) // A cancelled run's outputs land too.
	defer cancel()
	lock, err := storage.Lock(ctx, h.Landed(), false, nil)
	if err != nil {
		return err
	}
	defer lock.Close()
	record := readOrigins(h, w)
	change(record.Files)
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return storage.WriteFile(record.path(h), data, 0o600)
}
