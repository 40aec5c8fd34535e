package report

import (
	"fmt"
	"strings"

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
				verdict += fmt.Sprintf("；共 %d 轮，%s 变化 %s", j.Rounds, MetricName(j.Objective), Percent(j.Gain.Value))
				if j.Gain.Bounded() {
					verdict += fmt.Sprintf("（区间 %s 至 %s）", Percent(*j.Gain.Low), Percent(*j.Gain.High))
				}
			}
			lines = append(lines, fmt.Sprintf("结论（%s）：%s。基线检查：%s。", o.Key, verdict, p.chineseBaseline(o.Key)))
		}
	}
	if e := p.Ending; e != nil && e.Reason != "" {
		lines = append(lines, "关闭原因："+string(e.Reason)+"。")
	}
	lines = append(lines, fmt.Sprintf("成本：%s GPU 小时，共 %d 次测量。各测试点的数据见上表，吞吐量均按单个 GPU 计算。", Figure(float64(p.Cost)), p.Measurements))
	p.list(p.capped(items(lines...)))
}

func (p page) chineseBaseline(key tuner.Key) string {
	s := p.subject(key)
	text := chineseBaselines[s.Baseline.State]
	if s.Official.IsLedger() {
		return strings.ReplaceAll(text, "官方结果", "本地台账")
	}
	return text
}
