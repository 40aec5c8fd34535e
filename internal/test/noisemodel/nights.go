package noisemodel

import (
	"encoding/csv"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
)

// NightsFile is the public data set's record of unchanged recipes that
// InferenceX measured on successive nights.
const NightsFile = "noise/nights.csv"

var nightsHeader = []string{"recipe", "night", "isl", "osl", "conc", "topology", "tput_per_gpu", "median_tpot", "median_ttft"}

// Reading is one point of one recipe on one night.
type Reading struct {
	Recipe, Night          string
	Point                  string // its lengths, load and topology
	Throughput, TPOT, TTFT float64
}

// BeforeShift reports a reading of MI355X from before its throughput rose by
// over 40% with no commit.
func (r Reading) BeforeShift() bool {
	return strings.Contains(r.Recipe, "mi355x") && r.Night < "2025-12-13"
}

// ReadNights reads NightsFile.
func ReadNights(path string) ([]Reading, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	records, err := csv.NewReader(f).ReadAll()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(records) == 0 || !slices.Equal(records[0], nightsHeader) {
		return nil, fmt.Errorf("%s: the columns are not %s", path, strings.Join(nightsHeader, ","))
	}
	var readings []Reading
	for i, record := range records[1:] {
		r := Reading{Recipe: record[0], Night: record[1], Point: strings.Join(record[2:6], "/")}
		var errs [3]error
		for j, figure := range []*float64{&r.Throughput, &r.TPOT, &r.TTFT} {
			*figure, errs[j] = strconv.ParseFloat(record[6+j], 64)
		}
		if err := errors.Join(errs[:]...); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, i+2, err)
		}
		readings = append(readings, r)
	}
	return readings, nil
}

// resampled keeps every point that has three or more calm nights.
func resampled(nights []Reading) Model {
	seen := map[string]map[string][]Offset{}
	for _, r := range nights {
		if r.BeforeShift() {
			continue
		}
		if seen[r.Recipe] == nil {
			seen[r.Recipe] = map[string][]Offset{}
		}
		seen[r.Recipe][r.Point] = append(seen[r.Recipe][r.Point], Offset{math.Log(r.Throughput), math.Log(r.TPOT), math.Log(r.TTFT)})
	}
	m := Model{Name: "real"}
	for _, recipe := range slices.Sorted(maps.Keys(seen)) {
		var points []residuals
		for _, point := range slices.Sorted(maps.Keys(seen[recipe])) {
			if offsets := seen[recipe][point]; len(offsets) >= 3 {
				points = append(points, centred(offsets))
			}
		}
		if len(points) > 0 {
			m.recipes = append(m.recipes, points)
		}
	}
	return m
}
