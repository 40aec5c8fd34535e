package results

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"nightjar/internal/test/testenv"
	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/judge"
)

// threeRounds compares arms whose text has a place for the throughput. The candidate is a tenth faster.
func threeRounds(t *testing.T, name, control, candidate string) Comparison {
	t.Helper()
	var files []string
	for _, noise := range []float64{0, 2.25, -1.75} {
		files = append(files, file(t, name, fmt.Sprintf(control, 1000.01+noise)), file(t, name, fmt.Sprintf(candidate, 1100.01-noise)))
	}
	c, err := compare(files...)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestCompareNeedsTheSameWork(t *testing.T) {
	sglang := func(done, each int, more string) string {
		return fmt.Sprintf(`{"dataset_name": "random", "max_concurrency": 16, "random_input_len": 1000, "random_output_len": 1000,
			"completed": %d, "total_input_tokens": %d, "total_output_tokens": %d, "output_throughput": %%v%s}`, done, done*each, done*each, more)
	}
	agentic := func(done, answer int) string {
		return fmt.Sprintf(`{"hw": "b200", "conc": 8, "tp": 8, "scenario_type": "agentic-coding", "num_requests_total": 900,
			"num_requests_successful": %d, "request_accounting": {"records_error_dropped": 0}, "request_metrics": {
			"tokens": {"input": {"mean": 90000}, "output_actual": {"mean": %d}}, "throughput": {"per_gpu": {"output_tput_tps": %%v}}}}`, done, answer)
	}
	aggregate := func(done int) string {
		return fmt.Sprintf(`{"hw": "b200", "conc": 12, "tp": 8, "isl": 1024, "osl": 1024, "output_tput_per_gpu": %%v,
			"benchmark_outcome": {"requested": 120, "completed": %d, "failed": %d}}`, done, 120-done)
	}
	const table = "conc,tp,output_throughput,total_token_throughput,median_ttft,completed\n4,1,%v,2000,"
	whole := sglang(300, 1000, "")
	for _, c := range []struct{ name, control, candidate, why string }{
		{"whole", whole, whole, ""},
		{"dropped", whole, sglang(165, 1000, ""), "45% fewer requests"},
		{"listed errors", sglang(3, 1000, `, "errors": ["", "", ""]`), sglang(2, 1000, `, "errors": ["", "reset", ""]`), "33.33% of the candidate's requests fail"},
		{"unsent", sglang(300, 1000, `, "num_prompts": 300, "failed": 0`), sglang(299, 1000, `, "num_prompts": 300, "failed": 0`), "requests fail"},
		{"no text", sglang(300, 1000, `, "total_output_tokens_retokenized": 299000`), sglang(300, 1000, `, "total_output_tokens_retokenized": 0`), "shorter"},
		{"infinite", sglang(300, 1000, `, "median_ttft_ms": 9`), sglang(300, 1000, `, "median_ttft_ms": Infinity`), "median_ttft is absent"},
		{"absent", sglang(300, 1000, `, "p99_tpot_ms": 9`), whole, "p99_tpot is absent"},
		{"both half as long", sglang(300, 500, ""), sglang(300, 500, ""), "average 500 tokens"},
		{"both drawn from zero up", sglang(300, 490, `, "random_range_ratio": 0.0`), sglang(300, 490, `, "random_range_ratio": 0.0`), ""},
		{"agentic", agentic(500, 800), agentic(556, 790), ""},
		{"agentic, cut", agentic(500, 800), agentic(700, 400), "50% shorter"},
		{"aggregate", aggregate(120), aggregate(119), "requests fail"},
		{"only failures", "conc,output_throughput,failed\n16,%v,0", "conc,output_throughput,failed\n16,%v,3", "requests fail"},
		{"table", table + "0.1,40", table + "0.1,39", "fewer requests"},
		{"table with a zero", table + "0.1,40", table + "0,40", "median_ttft is absent"},
		{"table with no rate", table + "0.1,40", "conc,tp,output_throughput,total_token_throughput\n4,1,inf,%v", "no usable result"},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, failed := threeRounds(t, "a.txt", c.control, c.candidate), c.why != ""
			said := got.Why + strings.Join(got.Notes, " ")
			if (got.Verdict == tuner.Improved) == failed || (len(got.Missing) > 0) != failed || !strings.Contains(said, c.why) {
				t.Errorf("%s, missing %v: %s", got.Verdict, got.Missing, said)
			}
		})
	}
}

func TestServingFailsAResultOfAnotherPoint(t *testing.T) {
	p := tuner.Point{ISL: 1024, OSL: 1024, Conc: 16}
	for fields, want := range map[string]string{
		`"max_concurrency": 16, "completed": 160, "total_output_tokens": 147000`: "",
		`"max_concurrency": null, "request_rate": "inf", "completed": 160`:       "",
		`"max_concurrency": 64`:                           "concurrency is 64",
		`"random_input_len": 128`:                         "input length is 128",
		`"completed": 160, "total_output_tokens": 16000`:  "answers average 100 tokens",
		`"completed": 160, "total_input_tokens": 1600000`: "prompts average 10000 tokens",
		`"completed": 160, "num_prompts": 16`:             "of 16 sent",
	} {
		row, err := Serving([]byte(`{"output_throughput": 80, `+fields+`}`), p)
		if err != nil || row.Failed() != (want != "") || !strings.Contains(row.Contradiction, want) {
			t.Errorf("%s: got %v, %q, %v", fields, row.Metrics, row.Contradiction, err)
		}
	}
}

// Two engines were given the same requests, and their counts of tokens differ a little.
func TestPublishedResultsDidTheSameWork(t *testing.T) {
	p := tuner.Point{ISL: 8192, OSL: 1024, Conc: 64}
	var arms []map[tuner.PointID]tuner.Metrics
	for _, engine := range []string{"atom", "sglang"} {
		data, err := os.ReadFile(testenv.Data(t, "results/"+engine+"_mtp_tp4_conc64_isl8192_osl1024.json"))
		if err != nil {
			t.Fatal(err)
		}
		row, err := Serving(data, p)
		if err != nil || row.Metrics[policies.RequestsCompleted] != 640 {
			t.Fatal(row.Metrics, err)
		}
		arms = append(arms, map[tuner.PointID]tuner.Metrics{p.ID(): row.Metrics})
	}
	round := tuner.Round{Control: arms[0], Candidate: arms[1]}
	j := judge.Decide(judge.Input{Points: []tuner.Point{p}, Rounds: []tuner.Round{round, round, round}, Policy: policies.Default().Verdict})
	if j.Verdict != tuner.Improved || len(j.Unchecked) > 0 {
		t.Errorf("%s, unchecked %v: %s", j.Verdict, j.Unchecked, j.Why)
	}
}

func TestCompareWeighsAverageLengthsAgainstTheirScatter(t *testing.T) {
	const result = `{"max_concurrency": 4, "num_prompts": 40, "completed": 40, "total_input_tokens": 8800,
		"total_output_tokens": %d, "output_throughput": %v}`
	for want, answers := range map[tuner.Verdict][3][2]int{
		tuner.Improved:     {{260, 215}, {205, 250}, {235, 180}},
		tuner.Inconclusive: {{260, 150}, {245, 160}, {255, 145}},
	} {
		var files []string
		for i, noise := range []float64{0, 2.25, -1.75} {
			files = append(files, file(t, "a.json", fmt.Sprintf(result, 40*answers[i][0], 1000.01+noise)),
				file(t, "b.json", fmt.Sprintf(result, 40*answers[i][1], 1100.01-noise)))
		}
		if c, err := compare(files...); err != nil || c.Verdict != want {
			t.Errorf("answers of %v: %s, want %s: %s (%v)", answers, c.Verdict, want, c.Why, err)
		}
	}
}
