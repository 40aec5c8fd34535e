package repo

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"nightjar/agent/seam"
	"nightjar/store"
	"nightjar/tuner"
)

// Strays lists the branches and jobs that are Nightjar's, but of no attempt in this store: they are
// newer than a backup that was restored, or another state folder's. Each sentence says what to do.
func (r *Repo) Strays(ctx context.Context, runner seam.Runner) ([]string, error) {
	branches, err := r.OwnBranches(ctx)
	if err != nil {
		return nil, err
	}
	var jobs []tuner.JobKey
	if lister, ok := runner.(seam.JobLister); ok {
		if jobs, err = lister.Jobs(ctx); err != nil {
			return nil, err
		}
	}
	// The store is read last, since it learns of a branch or a job before either exists.
	known, err := r.known(len(branches) > 0)
	var strays []string
	for _, branch := range slices.Sorted(maps.Keys(branches)) {
		if !known.owns(branch) {
			strays = append(strays, fmt.Sprintf("Branch %s belongs to no attempt in this state folder; "+
				"merge it, or close its pull request, cancel its runs and delete it.", branch))
		}
	}
	for _, key := range jobs {
		if !known.owns(string(key)) {
			strays = append(strays, fmt.Sprintf("Job %s is under way for no attempt in this state folder; "+
				"cancel it, unless another Nightjar is waiting for it.", key))
		}
	}
	return strays, err
}

// knownNames are the branches and the job keys that a store has.
type knownNames struct {
	branches map[string]bool
	jobs     []string
}

// owns reports whether a name is one of the branches, or holds the key of one of the jobs.
func (k knownNames) owns(name string) bool {
	return k.branches[name] || slices.ContainsFunc(k.jobs, func(key string) bool { return strings.Contains(name, key) })
}

// known reads the names of live attempts and, if asked, the branches that finished ones had to leave.
func (r *Repo) known(finished bool) (knownNames, error) {
	return store.Read(r.store, func(tx *store.Tx) knownNames {
		k := knownNames{branches: map[string]bool{}}
		for _, a := range tx.LiveAttempts() {
			k.branches[a.BranchName()] = true
			for _, j := range tx.Jobs(a.ID) {
				k.jobs = append(k.jobs, string(j.Key))
			}
		}
		for s := range tx.Summaries() {
			if !finished {
				break
			}
			if s.Pull != nil && s.Kind.Proposes() {
				k.branches[s.Pull.Branch] = true
			}
		}
		return k
	})
}
