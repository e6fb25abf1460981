package text

import "strings"

// Nearest returns the known word that was most likely meant, or "" if none is close.
func Nearest(typed string, known []string) (nearest string) {
	typed = strings.ToLower(typed)
	best := min(1+len(typed)/4, 3) + 1
	for _, word := range known {
		slips := slipsBetween([]rune(typed), []rune(strings.ToLower(word)))
		if len(typed) >= 3 && strings.HasPrefix(word, typed) {
			slips = min(slips, 1)
		}
		if slips < best && slips < len(typed) {
			nearest, best = word, slips
		}
	}
	return nearest
}

// slipsBetween counts the letters that are missing, extra, wrong, or swapped with the next.
func slipsBetween(a, b []rune) int {
	var older, old []int
	for i := range len(a) + 1 {
		row := make([]int, len(b)+1)
		for j := range row {
			switch {
			case i == 0 || j == 0:
				row[j] = i + j
			case a[i-1] == b[j-1]:
				row[j] = old[j-1]
			default:
				row[j] = 1 + min(old[j-1], old[j], row[j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					row[j] = min(row[j], 1+older[j-2])
				}
			}
		}
		older, old = old, row
	}
	return old[len(b)]
}
