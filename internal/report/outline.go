package report

import (
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

// outlineRows bounds the tables of an outline.
const outlineRows = 256

// Outline is an attempt's report in parts, for a page that lays them out
// itself. Every string is plain text.
type Outline struct {
	Results  []Result
	Baseline []Block
	Course   []Block // what befell it along the way
	Runs     []Run
	Sweep    []Block
	Upstream []Block // what a bisection found
}

// Result is the evidence on one recipe that has had a round.
type Result struct {
	*store.Trial
	Verdict  string  // in a sentence, once the rounds have ended
	Balance  []Block // what it gains, trades and leaves unproven
	Rows     []PointRow
	Omitted  int     // rows left out; those shown are then the worst
	Unpaired []Block // the points that only one arm has
	Warnings []string
	Notes    []string
}

// PointRow words one point. Its figures read "control → candidate".
type PointRow struct {
	Name, Total, Output, TTFT, TPOT, Guards string

	Rounds int
	Gain   *tuner.Estimate
	Harmed bool // a guard is broken, or there is no result
}

// Run is a job, worded.
type Run struct {
	*store.Job
	Name, State string
}

// Block is a paragraph, a list, a table or code. A label alone is a heading.
type Block struct {
	Label, Text string
	Code        string
	Items       []Item
	Header      []string
	Rows        [][]string
}

// NewOutline words an attempt's evidence.
func NewOutline(e store.Evidence) Outline {
	p := page{nil, e.Attempt, e.Jobs, outlineRows}
	record := func(write func()) []Block {
		r := &recorder{}
		p.writer = r
		write()
		return r.blocks
	}
	out := Outline{
		Baseline: record(func() { p.baselineChecks() }),
		Course:   record(func() { p.list(p.course()) }),
		Sweep:    record(func() { p.list(p.sweep()) }),
	}
	for i, b := range p.Bisections {
		if s := p.Subject(b.Key); s != nil && b.Finding != nil {
			out.Upstream = append(out.Upstream, record(func() { p.forUpstream(&p.Bisections[i], s.Recipe) })...)
		}
	}
	for i, name := range jobNames(e.Jobs) {
		out.Runs = append(out.Runs, Run{e.Jobs[i], name, jobState(e.Jobs[i])})
	}
	c := p.Latest()
	for i := 0; c != nil && i < len(c.Trials); i++ {
		o := &c.Trials[i]
		if o.Judgement == nil {
			continue
		}
		r := Result{Trial: o, Warnings: warnings(p.Attempt, e.Jobs, o.Key)}
		if o.Settled() && !cutShort(p.Attempt, o) {
			r.Verdict = o.Judgement.Why
		}
		if o.Inaccurate() {
			r.Notes = []string{o.Accuracy.Why}
		}
		r.Notes = append(r.Notes, caveats(o)...)
		r.Balance = record(func() { p.balance(c, o) })
		for _, point := range worst(o.Judgement.Points, max(outlineRows/len(c.Trials), 32)) {
			r.Rows = append(r.Rows, newPointRow(point))
		}
		r.Unpaired = record(func() { p.unpaired(o.Judgement, outlineRows) })
		r.Omitted = len(o.Judgement.Points) - len(r.Rows)
		out.Results = append(out.Results, r)
	}
	return out
}

// BodyBlocks returns the report of an attempt's pull request, for a page that lays it out itself.
func BodyBlocks(e store.Evidence, notice string) []Block {
	r := &recorder{}
	p := page{r, e.Attempt, e.Jobs, outlineRows}
	p.losses()
	p.report(notice)
	return r.blocks
}

func newPointRow(r tuner.PointResult) PointRow {
	latency := func(l policies.Latency) string { return pair(1000*typical(r.Control, l), 1000*typical(r.Candidate, l)) }
	rate := func(m policies.Metric) string { return pair(r.Control[m], r.Candidate[m]) }
	row := PointRow{
		Name: pointName(r), Total: rate(policies.TotalThroughput), Output: rate(policies.Throughput),
		TTFT: latency(policies.TTFT), TPOT: latency(policies.TPOT), Guards: guards(r), Rounds: r.Rounds, Gain: r.Gain, Harmed: harm(r) > 1,
	}
	if r.Proof {
		row.Name += " (proof)"
	}
	return row
}

// recorder keeps what is written as blocks.
type recorder struct{ blocks []Block }

func (r *recorder) add(b Block)                  { r.blocks = append(r.blocks, b) }
func (r *recorder) heading(text string)          { r.add(Block{Label: text}) }
func (r *recorder) paragraph(label, text string) { r.add(Block{Label: label, Text: text}) }
func (r *recorder) code(_, text string)          { r.add(Block{Code: text}) }

func (*recorder) chart(string) {}

func (r *recorder) table(header []string, rows [][]string) { r.add(Block{Header: header, Rows: rows}) }

func (r *recorder) list(list []Item) {
	if len(list) > 0 {
		r.add(Block{Items: list})
	}
}

func (r *recorder) fold(summary string, content func()) {
	r.heading(summary)
	content()
}
