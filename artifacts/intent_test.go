package artifacts

import "testing"

func TestFindLastIndex_FindsTheEndFromAnyStart(t *testing.T) {
	for expected := range int64(70) {
		for start := range expected + 1 {
			requestCount := 0
			actual, err := findLastIndex(start, func(index int64) (bool, error) {
				requestCount++
				return index <= expected, nil
			})
			if err != nil || actual != expected || requestCount > 13 || (start == expected && requestCount != 1) {
				t.Fatalf("from %d: expected %d, actual %d, %v after %d requests", start, expected, actual, err, requestCount)
			}
		}
	}
}
