package gpu

import (
	"slices"
	"strconv"
	"strings"

	"nightjar/policies"
)

// ROCRVariable hides GPUs beneath HIP, whose own variable then counts only the rest.
const ROCRVariable = "ROCR_VISIBLE_DEVICES"

// Visible names the GPUs that a process with these variables would see.
func Visible(vendor policies.GPUVendor, gpus []GPU, lookup func(string) (string, bool)) []string {
	named := func(variable string) ([]string, bool) {
		list, set := lookup(variable)
		names := strings.Split(strings.ReplaceAll(list, " ", ""), ",")
		return slices.DeleteFunc(names, func(name string) bool { return name == "" || name == "-1" }), set
	}
	names, set := named(Variable(vendor))
	if vendor == policies.AMD && !set {
		names, set = named(Variable(policies.NVIDIA)) // HIP reads it in place of its own
	}
	if shown, hides := named(ROCRVariable); hides && vendor == policies.AMD {
		var picked []string
		for _, name := range names {
			if i, err := strconv.Atoi(name); err == nil && i >= 0 && i < len(shown) {
				picked = append(picked, shown[i])
			}
		}
		// Schedulers give every variable the same list, which fits nothing when it is counted twice.
		if len(picked) == 0 || len(picked) < len(names) {
			return shown
		}
		return picked
	}
	if !set {
		for _, g := range gpus {
			names = append(names, strconv.Itoa(g.Index))
		}
	}
	return names
}

// Allocated names the GPUs that a scheduler has given to a process with these variables.
func Allocated(vendor policies.GPUVendor, gpus []GPU, lookup func(string) (string, bool)) []string {
	names := Visible(vendor, gpus, lookup)
	if len(names) >= len(gpus) && !slices.ContainsFunc(names, IsMIG) { // the tool sees only the job's
		return Visible(vendor, gpus, func(string) (string, bool) { return "", false })
	}
	// In a cgroup the variables count from 0, while AMD's tools may still list the whole node.
	if list, _ := lookup("SLURM_JOB_GPUS"); list != "" && vendor == policies.AMD {
		return strings.Split(list, ",")
	}
	return names
}

// IsMIG reports whether a device is a part of a GPU.
func IsMIG(name string) bool { return strings.HasPrefix(name, "MIG-") }
