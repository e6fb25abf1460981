package ledger

import (
	"cmp"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"playpen/internal/protocol/job"
)

// tagsOf selects the tags of a row of runs: its state, its machine, its workspace's name and ID, and its labels.
func tagsOf(row string) string {
	return fmt.Sprintf(`SELECT tag FROM (
		SELECT 'state:' || (%[1]s.record ->> 'state') AS tag
		UNION ALL SELECT 'on:' || lower(coalesce(%[1]s.record ->> 'machine', %[1]s.record ->> 'on'))
		UNION ALL SELECT 'workspace:' || lower(%[1]s.record ->> '$.workspace.name')
		UNION ALL SELECT 'workspace-id:' || (%[1]s.record ->> '$.workspace.id')
		UNION ALL SELECT 'label:' || key || '=' || value FROM json_each(%[1]s.record, '$.labels')
	) WHERE tag IS NOT NULL`, row)
}

// searchSchema lets a filter find its runs without reading the others. Triggers keep it, so that it
// stays true while the server of an earlier release is still writing runs.
var searchSchema = `
CREATE TABLE tags (tag TEXT NOT NULL, seq INTEGER NOT NULL, PRIMARY KEY (tag, seq)) STRICT, WITHOUT ROWID;
CREATE TRIGGER tag_new_run AFTER INSERT ON runs BEGIN
	INSERT INTO tags SELECT tag, new.seq FROM (` + tagsOf("new") + `);
END;
CREATE TRIGGER tag_changed_run AFTER UPDATE OF record ON runs BEGIN
	DELETE FROM tags WHERE seq = old.seq AND tag IN (
		'state:' || (old.record ->> 'state'), 'on:' || lower(coalesce(old.record ->> 'machine', old.record ->> 'on')));
	INSERT OR IGNORE INTO tags VALUES ('state:' || (new.record ->> 'state'), new.seq),
		('on:' || lower(coalesce(new.record ->> 'machine', new.record ->> 'on')), new.seq);
END;
CREATE TRIGGER untag_run AFTER DELETE ON runs BEGIN
	DELETE FROM tags WHERE seq = old.seq AND tag IN (` + tagsOf("old") + `);
END;
INSERT INTO tags SELECT value, seq FROM runs, json_each(json_array(
	'state:' || (record ->> 'state'), 'on:' || lower(coalesce(record ->> 'machine', record ->> 'on')),
	'workspace:' || lower(record ->> '$.workspace.name'), 'workspace-id:' || (record ->> '$.workspace.id')
)) WHERE value IS NOT NULL;
`

// A Filter chooses runs. Each of its fields that is set must match.
type Filter struct {
	State job.State
	// Machines has one name, or those of a pool.
	Machines []string
	// Workspace is a name, which several may have had in turn. WorkspaceID means one of them.
	Workspace, WorkspaceID string
	Labels                 job.Labels
	Since                  time.Time
	// Words must each be part of a run's ID, command, title, workspace, labels or the names of its first outputs.
	// They have no index, so a rare word has every run read.
	Words []string

	// Before is the Position of the last run of the page before, and Limit is the most to return. Either may be 0.
	Before int64
	Limit  int
}

// A Found is a run with its position in the ledger, which grows with each new run.
type Found struct {
	job.Run
	Position int64
}

// Search returns the runs that f chooses, newest first.
func (r Runs) Search(f Filter) (found []Found, _ error) {
	from, err := r.firstSince(f.Since)
	if err != nil {
		return nil, err
	}
	tags := f.tags()
	if len(f.Machines) == 0 {
		return r.search(f, tags, from)
	}
	for _, machine := range f.Machines {
		some, err := r.search(f, append(tags, "on:"+strings.ToLower(machine)), from)
		if err != nil {
			return nil, err
		}
		found = append(found, some...)
	}
	slices.SortFunc(found, func(a, b Found) int { return cmp.Compare(b.Position, a.Position) })
	return found[:min(len(found), cmp.Or(f.Limit, len(found)))], nil
}

func (f Filter) tags() (tags []string) {
	for prefix, value := range map[string]string{
		"state:": string(f.State), "workspace:": strings.ToLower(f.Workspace), "workspace-id:": f.WorkspaceID,
	} {
		if value != "" {
			tags = append(tags, prefix+value)
		}
	}
	for _, label := range f.Labels.Written() {
		tags = append(tags, "label:"+label)
	}
	return tags
}

// hasWords reports whether each of the words is part of what a list shows of the run, in any letter case.
func hasWords(run job.Run, words []string) bool {
	if len(words) == 0 {
		return true
	}
	shown := slices.Concat([]string{run.ID, run.Title, run.Script, run.Workspace.Name},
		run.Command, run.Labels.Written(), run.Made)
	text := strings.ToLower(strings.Join(shown, " "))
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, strings.ToLower(word)) })
}

// isPlain reports whether a word is written in a run's record as it is, so that SQLite can look for it there.
func isPlain(word string) bool {
	isEscaped := func(r rune) bool { return r > '~' || r < ' ' || strings.ContainsRune(`"\<>&=`, r) }
	return !strings.ContainsFunc(word, isEscaped)
}

// search returns the runs that have the tags and the words, from the position from on.
func (r Runs) search(f Filter, tags []string, from int64) (found []Found, _ error) {
	tags, err := r.rarestFirst(tags)
	if err != nil {
		return nil, err
	}
	for {
		some, err := r.walk(f, tags, from)
		for _, candidate := range some {
			if f.Before = candidate.Position; hasWords(candidate.Run, f.Words) {
				found = append(found, candidate)
			}
		}
		if err != nil || f.Limit == 0 || len(some) < f.Limit || len(found) >= f.Limit {
			return found[:min(len(found), cmp.Or(f.Limit, len(found)))], err
		}
	}
}

// walk goes through the runs of the first of the tags. What it returns has all the tags, and may have the words.
func (r Runs) walk(f Filter, tags []string, from int64) ([]Found, error) {
	query := "SELECT seq, record FROM runs AS walked WHERE seq >= ? AND seq < ?"
	args := []any{from, cmp.Or(f.Before, math.MaxInt64)}
	for i, tag := range tags {
		if i == 0 {
			query = "SELECT walked.seq, record FROM tags AS walked CROSS JOIN runs USING (seq) " +
				"WHERE walked.seq >= ? AND walked.seq < ? AND tag = ?"
		} else {
			query += " AND EXISTS (SELECT 1 FROM tags WHERE tag = ? AND seq = walked.seq)"
		}
		args = append(args, tag)
	}
	for _, word := range f.Words {
		if isPlain(word) { // This spares us from decoding most of the runs that lack it.
			query, args = query+" AND instr(lower(record), lower(?))", append(args, word)
		}
	}
	return all(r.l, scanFound, query+" ORDER BY walked.seq DESC LIMIT ?", append(args, cmp.Or(f.Limit, -1))...)
}

func scanFound(rows *sql.Rows) (f Found, _ error) {
	var record []byte
	if err := rows.Scan(&f.Position, &record); err != nil {
		return f, err
	}
	return f, json.Unmarshal(record, &f.Run)
}

// rarestFirst sorts tags by their number of runs, which it counts only so far.
func (r Runs) rarestFirst(tags []string) (_ []string, err error) {
	if len(tags) < 2 {
		return tags, nil
	}
	counts := map[string]int{}
	for _, tag := range tags {
		const count = "SELECT count(*) FROM (SELECT 1 FROM tags WHERE tag = ? LIMIT 2000)"
		if counts[tag], err = first(all(r.l, column[int], count, tag)); err != nil {
			return nil, err
		}
	}
	return slices.SortedFunc(slices.Values(tags), func(a, b string) int { return counts[a] - counts[b] }), nil
}

// firstSince returns the position from which runs were submitted at or after t. They are recorded in that order.
func (r Runs) firstSince(t time.Time) (int64, error) {
	if t.IsZero() {
		return 0, nil
	}
	high, err := first(all(r.l, column[int64], "SELECT coalesce(max(seq), 0) + 1 FROM runs"))
	for low := int64(0); err == nil && low < high; {
		middle := (low + high) / 2
		var next Found
		next, err = first(all(r.l, scanFound, "SELECT seq, record FROM runs WHERE seq >= ? ORDER BY seq LIMIT 1", middle))
		switch {
		case errors.Is(err, ErrNotFound): // gc has removed it meanwhile.
			high, err = middle, nil
		case next.Submitted.Before(t):
			low = next.Position + 1
		default:
			high = middle
		}
	}
	return high, err
}
