package native

import (
	"errors"
	"slices"
	"strconv"

	"nightjar/internal/input"
	"nightjar/internal/list"
	"nightjar/internal/yamlfile"
	"nightjar/tuner"
	"nightjar/tuner/layout"
)

// editRows gives workloads other numbers of users, drops them, or adds ones of other lengths.
func (rd *reader) editRows(key tuner.Key, rows tuner.Rows) error {
	if len(rows) == 0 {
		return nil
	}
	r, err := rd.one(key)
	if err != nil {
		return err
	}
	before := r.summary.Points
	want, err := layout.Apply(before, tuner.Change{Rows: rows})
	if err != nil {
		return err
	}
	nodes, rest, listed := r.workloadNodes(), before, []string(nil)
	usersOf := func(workload string) (users []string) {
		for _, p := range want {
			if p.Workload() == workload && p.Rate == 0 {
				users = list.AppendNew(users, strconv.Itoa(p.Conc))
			}
		}
		return users
	}
	var errs []error
	var dropped []*yamlfile.Node
	changed := layout.Between(before, want)
	for i, w := range r.Workloads {
		n := min(len(w.Concurrency)+len(w.RequestRate), len(rest))
		own := rest[:n]
		rest = rest[n:]
		if n == 0 {
			continue
		}
		_, named := changed[own[0].Row()]
		if len(w.RequestRate) > 0 {
			if named {
				return nodes[i].Errorf("--row gives numbers of users, and this workload has a request_rate; change it by hand")
			}
			continue
		}
		if listed = append(listed, own[0].Workload()); !named {
			continue
		}
		if users := usersOf(own[0].Workload()); len(users) > 0 {
			errs = append(errs, setLoads(nodes[i].Field("concurrency"), users))
		} else {
			dropped = append(dropped, nodes[i])
		}
	}
	for _, p := range want {
		if p.Rate > 0 || p.ISL == 0 || slices.Contains(listed, p.Workload()) {
			continue
		}
		listed = append(listed, p.Workload())
		var users []yamlfile.Value
		for _, n := range usersOf(p.Workload()) {
			users = append(users, yamlfile.Auto(n))
		}
		errs = append(errs, r.top.Field("workloads").Append(yamlfile.Map(
			yamlfile.Pair{Key: "isl", Value: yamlfile.Auto(strconv.Itoa(p.ISL))},
			yamlfile.Pair{Key: "osl", Value: yamlfile.Auto(strconv.Itoa(p.OSL))},
			yamlfile.Pair{Key: "concurrency", Value: yamlfile.List(users...).Flow()}).Flow()))
	}
	for _, at := range slices.Backward(dropped) {
		errs = append(errs, at.Delete())
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	rd.settle()
	if after, err := rd.one(key); err != nil || len(layout.Between(after.summary.Points, want)) > 0 {
		return input.Errorf("%s cannot be given these rows: its layout follows from its flags, so change that with --set, "+
			"and name a row by its workload alone, as in %s", key, before[0].Workload())
	}
	return nil
}
