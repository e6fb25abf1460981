package ledger

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"playpen/internal/protocol/job"
)

// A wheel set is usual if it is among the mostUsual that were used most in the last recentRuns runs of a machine.
const recentRuns, mostUsual = 1000, 8

// UsualWheels returns the names of the wheel sets that are worth preparing on a machine, or on those of a pool.
// The default set is always the first. Any of them may be gone from the share.
func (l *Ledger) UsualWheels(machineOrPool string) ([]string, error) {
	const query = `SELECT name FROM (
		SELECT record ->> 'wheels' AS name FROM tags CROSS JOIN runs USING (seq) WHERE tag = ? ORDER BY tags.seq DESC LIMIT ?
	) WHERE name != ?`
	plans, _ := l.PlansFor(machineOrPool) // A new pool has none, and no runs either.
	uses := map[string]int{}
	for _, plan := range plans {
		names, err := all(l, column[string], query, "on:"+strings.ToLower(plan.Machine), recentRuns, job.DefaultWheels)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			uses[name]++
		}
	}
	usual := slices.SortedFunc(maps.Keys(uses), func(a, b string) int {
		return cmp.Or(uses[b]-uses[a], strings.Compare(a, b))
	})
	return append([]string{job.DefaultWheels}, usual[:min(len(usual), mostUsual)]...), nil
}
