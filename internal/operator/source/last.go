package source

import (
	"playpen/internal/operator/client"
	"playpen/internal/protocol/job"
)

// Last returns the diff that the user last took of a workspace, which is what Apply would write, and the folder that
// it is for. That is empty if the workspace was started from none. Last signs nothing, and waits for no other command.
func Last(c *client.Client, w job.Workspace) (d Diff, wasTaken bool, folder string, _ error) {
	r, err := readRecord(c.Home, w)
	return Diff{Changes: r.Shown, content: c.Share.Blobs()}, r.Shown != nil, r.Folder, err
}
