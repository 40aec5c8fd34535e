package report

import (
	"fmt"
	"strings"

	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/judge"
)

var chineseVerdicts = map[tuner.Verdict]string{
	tuner.Improved:     "性能提升",
	tuner.Equivalent:   "性能持平",
	tuner.Regressed:    "性能下降",
	tuner.Mixed:        "部分测试点提升，部分下降",
	tuner.Inconclusive: "证据不足，无法判定",
}

var chineseBaselines = map[judge.BaselineState]string{
	judge.BaselineNone:     "没有官方结果，仅与对照组比较",
	judge.BaselineLinedUp:  "测试点已与官方结果对齐，尚未测量",
	judge.BaselineHeld:     "对照组与官方结果一致",
	judge.BaselineDoubtful: "对照组与官方结果有偏差，需要复测",
	judge.BaselineDrift:    "对照组偏离官方结果",
	judge.BaselineUnsure:   "对照组偏离官方结果，但该记录仅基于一次启动，不作拦截",
	judge.BaselineMismatch: "测试点无法与官方结果对应",
}

// chinese writes the gist of a report from templates. Identifiers stay as they are.
func (p page) chinese() {
	lines := []string{fmt.Sprintf("目标：%s：%s。", Keys(p.Recipes()), chinese.of(p.Change()))}
	if c := p.Latest(); c != nil {
		for _, o := range c.Trials {
			verdict := "测量中"
			if o.Settled() {
				verdict = chineseVerdicts[o.Judgement.Verdict]
			}
			if j := o.Judgement; j != nil && j.Gain != nil {
				verdict += fmt.Sprintf("；共 %d 轮，%s 的收益为 %s", j.Rounds, MetricName(j.Objective), Percent(j.Gain.Value))
				if j.Gain.Bounded() {
					verdict += fmt.Sprintf("（区间 %s 至 %s）", Percent(*j.Gain.Low), Percent(*j.Gain.High))
				}
			}
			lines = append(lines, fmt.Sprintf("结论（%s）：%s。基线检查：%s。", o.Key, verdict, p.chineseBaseline(o.Key)))
			lines = append(lines, p.chineseReserves(c, &o)...)
		}
	}
	if e := p.Ending; e != nil && e.Reason != "" {
		lines = append(lines, "关闭原因："+string(e.Reason)+"。")
	}
	lines = append(lines, fmt.Sprintf("成本：%s GPU 小时，共 %d 次测量。各测试点的数据见上表，吞吐量均按单个 GPU 计算。", Figure(float64(p.Cost)), p.Measurements))
	p.list(p.capped(items(lines...)))
}

// chineseReserves says what the verdict alone would hide.
func (p page) chineseReserves(c *store.Candidate, o *store.Trial) (lines []string) {
	if o.Judgement == nil {
		return nil
	}
	if len(c.Losses) > 0 {
		lines = append(lines, "此变更会缩小服务范围，详见文首。")
	}
	if bump := p.BumpUnder(c, o.Key); bump != nil {
		lines = append(lines, fmt.Sprintf("以上仅为参数调整的收益，对照组已使用新镜像；镜像本身的收益为 %s。",
			Percent(bump.Gain.Value)))
	}
	for _, f := range worstLosses(o.Judgement) {
		lines = append(lines, fmt.Sprintf("代价：%s，%s：%s。", figureName(f.Metric), pointName(f.at), f.figures()))
	}
	switch {
	case o.Inaccurate():
		lines = append(lines, "精度下降。")
	case o.Doubted():
		lines = append(lines, "精度可能下降，需要人工确认。")
	case uncheckedAccuracy(o, p.subject(o.Key).Recipe) != "":
		lines = append(lines, "精度未经评测。")
	}
	return lines
}

func (p page) chineseBaseline(key tuner.Key) string {
	s := p.subject(key)
	text := chineseBaselines[s.Baseline.State]
	if s.Official.IsLedger() {
		return strings.ReplaceAll(text, "官方结果", "本地台账")
	}
	return text
}
