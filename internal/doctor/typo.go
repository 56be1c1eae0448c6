package doctor

// closest returns the name that is a few keystrokes from another, or nothing.
func closest(wanted string, names []string) (best string) {
	limit := min(len(wanted)/3, 3)
	for _, name := range names {
		if d := distance(wanted, name); d > 0 && d <= limit {
			best, limit = name, d-1
		}
	}
	return best
}

// distance is Levenshtein's.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
