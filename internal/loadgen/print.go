package loadgen

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"nightjar/policies"
)

// String is one line for a terminal.
func (p Progress) String() string {
	stage := "measuring"
	if p.WarmingUp {
		stage = "warming up"
	}
	line := fmt.Sprintf("%s: %d of %d requests", stage, p.Done, p.Total)
	if p.Failed > 0 {
		line += fmt.Sprintf(", %d failed", p.Failed)
	}
	if p.Left > 0 {
		line += fmt.Sprintf(", about %s left", max(p.Left.Round(time.Second), time.Second))
	}
	return line
}

// Print writes the result for a person.
func (r Result) Print(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "Requests\t%d completed, %d failed\n", r.Completed, r.Failed)
	for _, reason := range slices.Sorted(maps.Keys(r.Errors)) {
		fmt.Fprintf(table, "\t%d: %s\n", r.Errors[reason], reason)
	}
	if !r.measured() {
		table.Flush()
		return
	}
	fmt.Fprintf(table, "Model\t%q, by %s, seed %d\n", r.Model, r.API, r.Seed)
	fmt.Fprintf(table, "Duration\t%.2f s\n", r.Duration.Seconds())
	fmt.Fprintf(table, "Tokens\t%d in, %d out\n", r.InputTokens, r.OutputTokens)
	fmt.Fprintf(table, "Throughput\t%.1f output tok/s, %.1f total tok/s, %.2f requests/s (whole server)\n",
		r.perSecond(r.OutputTokens), r.perSecond(r.InputTokens+r.OutputTokens), r.perSecond(r.Completed))
	if r.Limited {
		fmt.Fprintf(table, "Goodput\t%.2f requests/s (%d within the limits)\n", r.perSecond(r.Good), r.Good)
	}
	table.Flush()

	columns := []policies.Statistic{policies.Mean, policies.Median, policies.P90, policies.P99}
	fmt.Fprint(w, "\nms  ")
	for _, statistic := range columns {
		fmt.Fprintf(w, " %11s", statistic)
	}
	for _, latency := range latencies {
		fmt.Fprintf(w, "\n%-4s", strings.ToUpper(string(latency)))
		for _, statistic := range columns {
			if d, ok := r.Latency[latency][statistic]; ok {
				fmt.Fprintf(w, " %11.2f", milliseconds(d))
			} else {
				fmt.Fprintf(w, " %11s", "-")
			}
		}
	}
	fmt.Fprintln(w)
}
