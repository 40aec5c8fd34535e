package digest

import (
	"fmt"
	"strings"

	"nightjar/internal/report"
	"nightjar/store"
)

const (
	// listed bounds each section, which keeps the whole far below Slack's 40,000 characters.
	listed   = 5
	longText = 200
)

// slack keeps text from becoming a link or a mention. Chat servers that read
// Markdown or bare @names are stopped by a character without width.
var slack = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "@", "@\u200b", "](", "]\u200b(", "`", "'")

func escape(text string) string { return slack.Replace(report.Clip(report.Line(text), longText)) }

// link falls back on the title where a reader could not follow the address.
func link(url, title string) string {
	if !strings.HasPrefix(url, "https://") && !strings.HasPrefix(url, "http://") || strings.ContainsAny(url, "<>| \n") {
		return title
	}
	return "<" + strings.ReplaceAll(url, "&", "&amp;") + "|" + title + ">"
}

// message words a night in Slack's markup.
func (s Settings) message(night *store.Night, attempts []store.Summary, doubted []store.NightID) string {
	var b strings.Builder
	root := strings.TrimSuffix(s.Config.Dashboard.URL, "/")
	sections := report.Sections(attempts)
	fmt.Fprintf(&b, "*Nightjar on %s: %s*\n", escape(report.Repository(s.Config)), report.Headline(sections))
	fmt.Fprintf(&b, "%s, %s: %s of %s", link(fmt.Sprintf("%s/nights/%d", root, night.ID), fmt.Sprint("Night ", night.ID)),
		night.Started.Local().Format("Mon 2 Jan"), report.GPUHours(night.Spent.GPUHours), report.GPUHours(night.Budget.GPUHours))
	if night.Ended.IsZero() {
		b.WriteString(" so far")
	}
	b.WriteString(".\n")
	if len(doubted) > 0 {
		fmt.Fprintf(&b, "This goes back to night %d, whose digest may not have arrived.\n", doubted[0])
	}
	for _, section := range sections {
		fmt.Fprintf(&b, "\n*%s* (%d)\n", section.Group.Title(), len(section.Attempts))
		for _, a := range section.Attempts[:min(len(section.Attempts), listed)] {
			fmt.Fprintf(&b, "• %s %s: %s", link(root+"/attempts/"+a.ID.String(), "#"+a.ID.String()), escape(report.Keys(a.Recipes)), escape(report.Aim(a.Kind, a.Change)))
			for _, fact := range facts(section.Group, a) {
				b.WriteString(" · " + fact)
			}
			b.WriteString("\n")
		}
		if more := len(section.Attempts) - listed; more > 0 {
			fmt.Fprintf(&b, "and %d more\n", more)
		}
	}
	if notice := s.Config.PullRequest.Notice; notice != "" {
		fmt.Fprintf(&b, "\n%s\n", escape(notice))
	}
	return b.String()
}

func facts(g report.Group, a store.Summary) (list []string) {
	if a.Reason != "" {
		list = append(list, string(a.Reason))
	}
	switch {
	case g == report.Stuck:
		list = append(list, escape(a.Trouble))
	case a.Verdict == "" || g == report.Failed:
		list = append(list, escape(a.Activity))
	case a.Reason == "":
		list = append(list, string(a.Verdict)+" "+report.Estimate(a.Gain))
	default:
		list = append(list, report.Estimate(a.Gain))
	}
	if a.Pull != nil && a.Pull.State.Live() {
		list = append(list, link(a.Pull.URL, fmt.Sprint("pull request ", a.Pull.Number)))
	}
	return list
}
