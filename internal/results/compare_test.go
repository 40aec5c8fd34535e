package results

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"nightjar/internal/test/testenv"
	"nightjar/policies"
	"nightjar/tuner"
)

// launchOf spells one launch of three points on eight GPUs, in several formats.
type launchOf float64

var loads = []int{4, 16, 64}

func (s launchOf) rate(conc int) float64 { return float64(s) * 211.37 * math.Sqrt(float64(conc)) }

func (s launchOf) lines(separator, format string, gpus float64) string {
	var lines []string
	for _, conc := range loads {
		lines = append(lines, fmt.Sprintf(format, conc, s.rate(conc)/gpus))
	}
	return strings.Join(lines, separator)
}

func (s launchOf) table() string {
	return "isl,osl,tp,conc,output_throughput\n" + s.lines("\n", "8192,1024,8,%d,%v", 1)
}

func (s launchOf) aggregate(hw string) string {
	return s.lines(",", `{"hw": "`+hw+`", "infmax_model_prefix": "dsr1", "spec_decoding": "mtp", "is_multinode": false, "isl": 8192, "osl": 1024, "tp": 8, "ep": 8, "conc": %d, "output_tput_per_gpu": %v}`, 8)
}

func (s launchOf) api(hw, spec, date string) string {
	return s.lines(",", `{"hardware": "`+hw+`", "model": "dsr1", "spec_method": "`+spec+`", "date": "`+date+`", "is_multinode": false, "isl": 8192, "osl": 1024, "prefill_tp": 8, "prefill_ep": 8, "conc": %d, "metrics": {"output_tput_per_gpu": %v}}`, 8)
}

func (s launchOf) formats(t *testing.T) map[string]string {
	var folder []string
	for i, conc := range loads {
		folder = append(folder, fmt.Sprintf("%d.json", 9-i), fmt.Sprintf(`{"max_concurrency": %d, "completed": 10, "total_input_tokens": %d, "total_output_tokens": 9220, "output_throughput": %v}`, conc, 73000+conc*20, s.rate(conc)))
	}
	return map[string]string{
		"table":     file(t, "a.csv", s.table()),
		"rounded":   file(t, "a.csv", "isl;osl;gpus;conc;output_throughput\n"+strings.ReplaceAll(s.lines("\n", "8k;1k;8;%d;%.1f", 1), ".", ",")),
		"vllm":      write(t, folder...),
		"sglang":    file(t, "a.jsonl", s.lines("\n", `{"dataset_name": "random", "random_input_len": 8192, "random_output_len": 1024, "max_concurrency": %d, "output_throughput": %v, "server_info": {"tp_size": 8}}`, 1)),
		"aggregate": file(t, "a.json", "["+s.aggregate("b200-nv")+"]"),
		"api":       file(t, "a.json.gz", gzipped("["+s.api("b200", "mtp", "2026-05-01")+"]")),
	}
}

// compare takes a control and a candidate in turn.
func compare(files ...string) (Comparison, error) {
	var controls, candidates []string
	for pair := range slices.Chunk(files, 2) {
		controls, candidates = append(controls, pair[0]), append(candidates, pair[1:]...)
	}
	return Compare(controls, candidates, tuner.MustGain, policies.Default())
}

func wantGain(t *testing.T, gain float64, points int, note string, files ...string) Comparison {
	t.Helper()
	c, err := compare(files...)
	if err != nil || c.Value == nil || math.Abs(float64(*c.Value)-gain) > 1e-3 || len(c.Points) != points || !strings.Contains(strings.Join(c.Notes, "\n"), note) {
		t.Fatalf("got %s on %d points with %q, %v; want %v on %d with %q", Percent(c.Value), len(c.Points), c.Notes, err, gain, points, note)
	}
	return c
}

func TestEveryKindPairsWithEveryOther(t *testing.T) {
	candidates := launchOf(1.05).formats(t)
	for a, control := range launchOf(1).formats(t) {
		for b, candidate := range candidates {
			t.Run(a+" "+b, func(t *testing.T) {
				if c := wantGain(t, 0.05, 3, "", control, candidate); len(c.Missing) > 0 || (c.Unit == "tok/s") != (a == "vllm" && b == "vllm") {
					t.Errorf("missing %v, unit %s", c.Missing, c.Unit)
				}
			})
		}
	}
}

func TestGPUsThatOnlyOneArmStatesAreSaidToBeAssumed(t *testing.T) {
	wantGain(t, 0.05, 3, "does not state its GPUs", file(t, "a.csv", launchOf(1).table()), launchOf(1.05).formats(t)["vllm"])
}

func TestSameDataIsOneRound(t *testing.T) {
	table := func(s launchOf) string { return file(t, "a.csv", s.table()) }
	controls, candidates := launchOf(1).formats(t), launchOf(1.05).formats(t)
	var resaved []string
	for format := range controls {
		resaved = append(resaved, controls[format], candidates[format])
	}
	cut := func(s launchOf) string { return file(t, "a.csv", s.table()[:strings.LastIndex(s.table(), "\n")]) }
	for name, files := range map[string][]string{
		"saved again":    resaved,
		"cut short":      {table(1), table(1.05), cut(1), cut(1.05)},
		"control reused": {table(1), table(1.05), table(1), table(1.051), table(1), table(1.049)},
		"arms swapped":   {table(1), table(1.05), table(1.05), table(1)},
	} {
		t.Run(name, func(t *testing.T) {
			if c := wantGain(t, 0.05, 3, "not another round", files...); c.Rounds != 1 || c.Verdict != tuner.Inconclusive {
				t.Errorf("got %s after %d rounds", c.Verdict, c.Rounds)
			}
		})
	}
	c := wantGain(t, 0.05, 3, "", table(1), table(1.05), table(1.0002), table(1.0503), table(0.9998), table(1.0497))
	if c.Rounds != 3 || c.Verdict != tuner.Improved {
		t.Errorf("three close rounds gave %s after %d", c.Verdict, c.Rounds)
	}
}

func TestMissingPointIsNoPass(t *testing.T) {
	for _, last := range []string{"", "8192,1024,8,64,0", "8192,1024,8,64,N/A", "8192,1024,4,64,1775"} {
		var files []string
		for _, s := range []launchOf{1, 1.002, 0.998} {
			text := (s * 1.05).table()
			files = append(files, file(t, "a.csv", s.table()), file(t, "b.csv", text[:strings.LastIndex(text, "\n")+1]+last))
		}
		if c := wantGain(t, 0.05, 2, "", files...); c.Verdict != tuner.Inconclusive || !slices.Contains(c.Missing, "8k1k/tp8/c64") {
			t.Errorf("%q: got %s, missing %v", last, c.Verdict, c.Missing)
		}
	}
}

func TestFilesOfSeveralRecipes(t *testing.T) {
	list := func(parts ...string) string { return file(t, "a.json", "["+strings.Join(parts, ",")+"]") }
	control := list(launchOf(1).aggregate("b200"), launchOf(2).aggregate("h200"))
	wantGain(t, 0.05, 6, "", control, list(launchOf(2.1).aggregate("cluster:h200-x"), launchOf(1.05).aggregate("b200")))
	one := list(launchOf(2.1).aggregate("h200"))
	if c := wantGain(t, 0.05, 3, "", control, one); len(c.Missing) != 3 {
		t.Errorf("a recipe that the candidate lacks is not missing: %v", c.Missing)
	}
	response := list(launchOf(1).api("b200", "mtp", "2026-05-01"), launchOf(3).api("h200", "none", "2026-05-01"),
		launchOf(2).api("h200", "mtp", "2026-05-01"), launchOf(9).api("h200", "mtp", "2026-04-01"))
	if c := wantGain(t, 0.05, 3, "6 rows", response, one); len(c.Missing) > 0 {
		t.Errorf("other recipes of the API are missing: %v", c.Missing)
	}
	wantGain(t, 1.1, 3, "control is of b200, but the candidate is of h200", list(launchOf(1).aggregate("b200")), one)
	_, err := compare(control, file(t, "b.csv", launchOf(1).table()))
	wantRefusal(t, err, "b.csv:2: 8k1k/tp8/c4 could be either b200 8k1k/tp8-ep8/mtp/c4")
}

func TestRepeatsWithinAFile(t *testing.T) {
	runs := func(rates ...string) string {
		return file(t, "a.jsonl", `{"max_concurrency": 4, "output_throughput": `+strings.Join(rates, "}\n"+`{"max_concurrency": 4, "output_throughput": `)+"}")
	}
	if c := wantGain(t, 0.1, 1, "median counts once", runs("100", "90", "300"), runs("110")); c.Rounds != 1 {
		t.Errorf("%d rounds", c.Rounds)
	}
	if c, err := compare(runs("100"), runs("110", "0")); err != nil || len(c.Missing) != 1 {
		t.Errorf("a failed repeat gave %+v, %v", c, err)
	}
	table := file(t, "a.csv", "conc,output_throughput\n4,100\n4,100.0")
	wantGain(t, 0.1, 1, "", table, runs("110"))
	_, err := compare(table, file(t, "b.csv", "conc,output_throughput\n4,100\n4,120"))
	wantRefusal(t, err, "b.csv:3: 0x0/c4 has other figures on line 2")
}

func TestAverageLengthsTellWorkloadsApart(t *testing.T) {
	result := func(isl, rate int) string {
		return fmt.Sprintf(`{"max_concurrency": 4, "completed": 1, "total_input_tokens": %d, "total_output_tokens": 100, "output_throughput": %d}`, isl, rate)
	}
	control := write(t, "a.json", result(1000, 500), "b.json", result(1100, 400), "c.json", result(8000, 100))
	wantGain(t, 0.1, 3, "average request length", control, write(t, "a.json", result(7900, 110), "b.json", result(1003, 550), "c.json", result(1095, 440)))
}

func TestUnits(t *testing.T) {
	table := func(heading, value string) string { return file(t, "a.csv", "conc,"+heading+"\n4,"+value) }
	wantGain(t, 0.1, 1, "total throughput is judged", table("tput_per_gpu", "100"), table("tp,total_token_throughput,output_throughput", "2,220,20"))
	for want, files := range map[string][]string{
		"neither counts its GPUs": {table("output_tput_per_gpu", "100"), table("output_throughput", "800")},
		"no metric in common":     {table("tput_per_gpu", "100"), table("output_tput_per_gpu", "50")},
		"one of p99_ttft":         {table("p99_ttft", "1"), table("p99_ttft_ms", "900")},
		"one of each":             {table("p99_ttft", "1")},
		"results is empty":        {file(t, "a.json", "[ ]"), table("p99_ttft", "1")},
		"could be either":         {file(t, "a.csv", "isl,osl,conc,tput_per_gpu\n1k,1k,4,9\n8k,1k,4,9"), table("tp,tput_per_gpu", "8,9")},
	} {
		_, err := compare(files...)
		wantRefusal(t, err, want)
	}
	cfg := policies.Default()
	cfg.Verdict.Objective = policies.Interactivity
	c, err := Compare([]string{table("mean_tpot", "0.02")}, []string{table("mean_tpot_ms,median_tpot_ms", "20,10")}, tuner.MustGain, cfg)
	if err != nil || Percent(c.Value) != "+0.0%" {
		t.Errorf("a mean was set against a median: %s, %v", Percent(c.Value), err)
	}
}

func TestPublishedSingleRoundIsInconclusive(t *testing.T) {
	c := wantGain(t, 0.046, 12, "", testenv.Data(t, "cases/d-control.csv"), testenv.Data(t, "cases/d-candidate.csv"))
	if c.Verdict != tuner.Inconclusive || c.MoreRounds < 2 || math.Abs(c.Points[0].Candidate-52.2) > 1e-6 {
		t.Errorf("got %s, %d more rounds, first point %+v", c.Verdict, c.MoreRounds, c.Points[0])
	}
}

func numbered(n int, format string) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, format, i+1)
	}
	return b.String()
}

func TestLimits(t *testing.T) {
	for want, text := range map[string]string{
		"1000 at one load":       "isl,osl,conc,output_throughput\n" + numbered(maxAtLoad+1, "%d,1,4,100\n"),
		"more than 1000 results": numbered(maxRepeats+1, `{"max_concurrency": 4, "output_throughput": %d.001}`),
	} {
		_, err := compare(file(t, "a", text), file(t, "b", "isl,osl,conc,output_throughput\n1,1,4,100"))
		wantRefusal(t, err, want)
	}
}

// BenchmarkLimits times the refusals that are too costly for a test.
func BenchmarkLimits(b *testing.B) {
	for _, tc := range []struct{ name, text, want string }{
		{"points", "conc,output_throughput\n" + numbered(maxPoints+1, "%d,100\n"), "more than 10000 points"},
		{"rows", "conc,output_throughput\n" + numbered(maxRows+1, "4,%d\n"), "200000 rows"},
		{"bytes", strings.Repeat(gzipped(strings.Repeat(" ", 1<<20)), maxBytes>>20+1), "more than 256 MiB"},
	} {
		path := file(b, tc.name, tc.text)
		b.Run(tc.name, func(b *testing.B) {
			for b.Loop() {
				if _, err := compare(path, path); err == nil || !strings.Contains(err.Error(), tc.want) {
					b.Fatalf("got %v, want %q", err, tc.want)
				}
			}
		})
	}
}

func BenchmarkCompareWholeModel(b *testing.B) {
	response := testenv.Data(b, "official/DeepSeek-R1-0528.json.gz")
	for b.Loop() {
		if c, err := compare(response, response); err != nil || len(c.Points) < 1700 {
			b.Fatalf("%d points, %v", len(c.Points), err)
		}
	}
}

func TestLetterCaseTellsNoRecipesApart(t *testing.T) {
	rows := func(s launchOf) string {
		return "model,isl,osl,tp,conc,output_throughput\n" + s.lines("\n", "qwen,8k,1k,8,%d,%v", 1)
	}
	control, candidate := strings.Replace(rows(1), "qwen", "QWEN", 1), rows(1.1)
	wantGain(t, 0.1, 3, "", file(t, "a.csv", control), file(t, "b.csv", candidate))
	const other = "\nllama,8k,1k,8,4,"
	wantGain(t, 0.1, 4, "", file(t, "a.csv", control+other+"100"), file(t, "b.csv", candidate+other+"110"))
}

func TestCellsMarkedAsTextAndAWrapperInCapitals(t *testing.T) {
	control := "isl,osl,tp,conc,output_throughput\n" + launchOf(1).lines("\n", `="8192",'1024,8,="%d",%v`, 1)
	wantGain(t, 0.1, 3, "", file(t, "a.csv", control), file(t, "b.json", `{"Results": [`+launchOf(1.1).aggregate("b200")+`]}`))
}
