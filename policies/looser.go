package policies

// Loosened is a setting of the verdict that lets more pass than its default does.
type Loosened struct {
	Setting string   `json:"setting"`
	Value   Fraction `json:"value"`
	Default Fraction `json:"default"`
}

// Looser lists the settings that let more pass than the defaults do.
func (v Verdict) Looser() (looser []Loosened) {
	d := defaultVerdict()
	if v.MinGain < d.MinGain {
		looser = append(looser, Loosened{"min_gain", v.MinGain, d.MinGain})
	}
	errorRate := v.MaxErrorRate
	if errorRate == 0 {
		errorRate = 1 // no limit
	}
	for _, l := range []Loosened{
		{"max_loss", v.MaxLoss, d.MaxLoss},
		{"max_point_loss", v.MaxPointLoss, d.MaxPointLoss},
		{"max_tpot_loss", v.MaxTPOTLoss, d.Margin(Median.Of(TPOT))},
		{"max_ttft_loss", v.MaxTTFTLoss, d.Margin(Median.Of(TTFT))},
		{"max_error_rise", v.MaxErrorRise, d.MaxErrorRise},
		{"max_error_rate", errorRate, d.MaxErrorRate},
		{"max_accuracy_loss", v.MaxAccuracyLoss, d.MaxAccuracyLoss},
	} {
		if l.Value > l.Default {
			looser = append(looser, l)
		}
	}
	return looser
}

// WithDefaultMargins returns the policy with the margins that it would have if none were set.
func (v Verdict) WithDefaultMargins() Verdict {
	d := defaultVerdict()
	v.MaxPointLoss = d.MaxPointLoss
	v.MaxTPOTLoss = d.MaxTPOTLoss
	v.MaxTTFTLoss = d.MaxTTFTLoss
	v.MaxErrorRise = d.MaxErrorRise
	return v
}
