package judge_test

import (
	"testing"
	"time"

	"nightjar/internal/test/tunertest"
	"nightjar/policies"
	"nightjar/tuner"
)

func TestJudge_LetsAQueueGo(t *testing.T) {
	control := tunertest.Speeds(1).With(-1, tunertest.P99TPOT, 0.04)
	lifted := func(speed, ttft float64) tunertest.Script {
		return tunertest.Speeds(1.06, 1.06, speed).With(-1, tunertest.P99TPOT, 0.04).
			With(2, tunertest.MedianTPOT, 0.045).With(2, tunertest.P99TPOT, 0.08).With(2, tunertest.MedianTTFT, ttft)
	}
	tests := []struct {
		name      string
		candidate tunertest.Script
		policy    func(*policies.Verdict)
		want      tuner.Verdict
		why       string
	}{
		{"the queue is gone", lifted(1.4, 0.01), nil, tuner.Improved,
			"trades TPOT for a shorter queue at 1k1k/c16: median_tpot is 50.0% worse, while throughput is 40.0% better"},
		{"TTFT falls by just over a quarter", lifted(1.4, 0.37), nil, tuner.Improved, "trades TPOT"},
		{"TTFT falls by a fifth", lifted(1.4, 0.4), nil, tuner.Mixed, "median_tpot is 50.0% worse"},
		{"throughput does not rise", lifted(0.99, 0.01), nil, tuner.Mixed, "median_tpot is 50.0% worse"},
		{"max_tpot_loss is set", lifted(1.4, 0.01), func(p *policies.Verdict) { p.MaxTPOTLoss = 0.05 },
			tuner.Mixed, "against a margin of 5%"},
		{"a limit binds", lifted(1.4, 0.01), func(p *policies.Verdict) {
			p.Limits = map[policies.Metric]time.Duration{tunertest.MedianTPOT: 40 * time.Millisecond}
		}, tuner.Mixed, "against a limit of 40ms"},
		{"TPOT is the objective", lifted(1.4, 0.01), func(p *policies.Verdict) { p.Objective = tunertest.MedianTPOT },
			tuner.Mixed, "median_tpot is 50.0% worse"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			trial := newTrial(3, flagChange)
			if tt.policy != nil {
				tt.policy(&trial.Policy)
			}
			j, _ := drive(trial, control, tt.candidate)
			wantVerdict(t, j, tt.want, tt.why)
		})
	}
}
