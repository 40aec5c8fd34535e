package layout

import (
	"slices"
	"strings"

	"nightjar/internal/input"
	"nightjar/tuner"
)

const countField = "num-worker"

// ofWorkers reports whether a setting is a field of a multi-node row, for one role or for all.
// The engines' longer names stay flags there, since a worker may spread its GPUs over several.
func ofWorkers(name string) bool {
	_, own := tuner.CutRole(name)
	return slices.Contains([]string{countField, "tp", "ep", "dp-attn"}, own)
}

func withWorkers(p tuner.Point, set map[string]string) (_ tuner.Point, err error) {
	roles := []*tuner.Workers{&p.Workers, &p.Decode}
	if !p.Disaggregated() {
		roles = roles[:1]
	}
	for i, w := range roles {
		own := map[string]string{}
		for name, value := range set {
			role, field, limited := strings.Cut(name, ".")
			switch _, taken := own[name]; {
			case limited && !p.Disaggregated():
				return p, input.Errorf("%s has no separate prefill and decode workers; write %s, or limit the change "+
					"with --when", p.Row(), field)
			case limited && role == []string{"prefill", "decode"}[i]:
				own[field] = value
			case !limited && !taken:
				own[name] = value
			}
		}
		if value, given := own[countField]; given {
			n, err := input.Count(value)
			if err != nil || n < 1 || n > mostRanks {
				return p, input.Errorf("%s is %q; write a whole number from 1 to %d", countField, value, mostRanks)
			}
			w.Count = overOne(n)
		}
		if delete(own, countField); len(own) > 0 {
			if *w, err = withFlags(*w, own); err != nil {
				return p, err
			}
		}
	}
	return p, nil
}

// SameWorkers reports whether two points' workers differ in nothing but their numbers.
func SameWorkers(p, q tuner.Point) bool {
	p.Workers.Count, p.Decode.Count = q.Workers.Count, q.Decode.Count
	return p.Workers == q.Workers && p.Decode == q.Decode
}
