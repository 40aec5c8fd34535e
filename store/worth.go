package store

import (
	"math"
	"slices"

	"nightjar/policies"
	"nightjar/tuner"
)

// Worth is what the attempts on one recipe have cost and brought. It is kept up
// as attempts are saved, and stays when retention deletes them.
type Worth struct {
	Key    tuner.Key         `json:"key"`
	Spent  policies.GPUHours `json:"spent"` // an attempt on several recipes is shared evenly among them
	Merged int               `json:"merged,omitempty"`
	// LogGain sums the logarithms of the merged changes' ratios, each over all the recipe's points.
	LogGain float64 `json:"log_gain,omitempty"`
}

// Gain compounds the merged changes.
func (w Worth) Gain() policies.Fraction { return policies.Fraction(math.Expm1(w.LogGain)) }

// worth returns what an attempt adds to each of its recipes. A change that
// was proved only to do no harm gains nothing, whatever its estimate.
func (s Summary) worth() (list []Worth) {
	for _, key := range s.Recipes {
		w := Worth{Key: key, Spent: s.Cost / policies.GPUHours(len(s.Recipes))}
		if s.State == Merged {
			w.Merged = 1
			for _, r := range s.Results {
				if r.Key == key && moved(r.Verdict) && r.Gain != nil && min(r.Gain.Value, r.Bump) > -1 {
					w.LogGain = math.Log1p(float64(r.Gain.Value))*float64(1-r.Untouched) + math.Log1p(float64(r.Bump))
				}
			}
			if s.Change.New != nil {
				w.Key = s.Change.New.Key // the recipe that it copies is as it was
			}
		}
		list = append(list, w)
	}
	return list
}

// moved reports a verdict that proves a difference.
func moved(v tuner.Verdict) bool {
	return v == tuner.Improved || v == tuner.Mixed || v == tuner.Regressed
}

// tally replaces what an attempt added to its recipes' worth.
func (tx *Tx) tally(was, is Summary) {
	before, after := was.worth(), is.worth()
	if slices.Equal(before, after) {
		return
	}
	add := func(parts []Worth, sign int) {
		for _, part := range parts {
			w := tx.Worth(part.Key)
			w.Spent = max(w.Spent+policies.GPUHours(sign)*part.Spent, 0)
			w.Merged += sign * part.Merged
			w.LogGain += float64(sign) * part.LogGain
			put(tx, metaBucket, worthKey(part.Key), w)
		}
	}
	add(before, -1)
	add(after, 1)
}

func worthKey(key tuner.Key) []byte { return []byte("worth/" + key) }

// Worth returns a recipe's worth, which may be nothing.
func (tx *Tx) Worth(key tuner.Key) Worth {
	w, _ := get[Worth](tx, metaBucket, worthKey(key))
	w.Key = key
	return w
}

// Worth lists, by key, the worth of every recipe that has had an attempt.
func (r Records) Worth() ([]Worth, error) {
	return Read(r.reader, func(tx *Tx) []Worth { return under[Worth](tx, metaBucket, worthKey("")) })
}
