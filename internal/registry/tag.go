package registry

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// tag is what a tag's spelling says.
type tag struct {
	name     string
	line     line
	toolkit  numbers // the version of CUDA or ROCm
	stack    string  // the Python and PyTorch that it was built on
	version  version
	date     time.Time // in year 0 where the tag gives only month and day
	rebuild  int       // a count after the date
	build    numbers   // a count after the version
	commit   string
	forModel bool
}

// line is what a bump keeps. Only tags on the same line are compared.
type line struct {
	words     string // GPU family, variant and architecture
	toolkit   string // cuda, rocm or none
	versioned bool
	dated     bool
	counted   bool // it has a build number, or a month and day
	commit    bool
}

// numbers is a dotted version. Missing parts count as zero.
type numbers []int

func (a numbers) compare(b numbers) int {
	at := func(n numbers, i int) int {
		if i < len(n) {
			return n[i]
		}
		return 0
	}
	for i := range max(len(a), len(b)) {
		if c := cmp.Compare(at(a, i), at(b, i)); c != 0 {
			return c
		}
	}
	return 0
}

func (a numbers) String() string {
	parts := make([]string, len(a))
	for i, n := range a {
		parts[i] = strconv.Itoa(n)
	}
	return strings.Join(parts, ".")
}

func parseNumbers(text string) numbers {
	var out numbers
	for part := range strings.SplitSeq(text, ".") {
		out = append(out, atoi(part))
	}
	return out
}

// atoi reads digits that a pattern has matched; none give 0.
func atoi(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// stage is how finished a version is.
type stage int

const (
	development stage = iota - 4
	alpha
	beta
	candidate
	released
)

var stages = map[string]stage{"dev": development, "a": alpha, "alpha": alpha, "b": beta, "beta": beta, "rc": candidate}

// version is ordered as Python orders its own: 1.2rc2.pre1, 1.2rc2,
// 1.2rc2.post1, 1.2, 1.2.post1.
type version struct {
	release numbers
	stage   stage
	serial  int // within the stage
	side    int // -1 for pre, +1 for post
	patch   int // the number after pre or post
}

func (a version) compare(b version) int {
	return cmp.Or(a.release.compare(b.release), cmp.Compare(a.stage, b.stage), cmp.Compare(a.serial, b.serial),
		cmp.Compare(a.side, b.side), cmp.Compare(a.patch, b.patch))
}

// word matches a pattern between separators, which parseTag makes hyphens.
func word(pattern string) *regexp.Regexp { return regexp.MustCompile(`-(?:` + pattern + `)-`) }

var (
	toolkitWord = word(`(cu|cuda|rocm)(\d{1,4}(?:\.\d+)*)`)
	systemWord  = word(`ubuntu-?(\d\d)\.?(\d\d)`)
	stackWord   = word(`(?:py|python|(?:py)?torch(?:-release)?-?)\d[\d.]*`)
	dateWord    = word(`([a-z]*)(20\d\d)[-.]?(\d\d)[-.]?(\d\d)(?:[-t]?(\d{4})(\d\d)?)?(?:[-.](\d{1,3}))?`)
	dayWord     = word(`(\d{4})(?:-(\d{1,2}))?`)
	commitWord  = word(`g?([0-9a-f]{7,40})`)
	versionWord = word(`([a-z]*?)v?(\d+(?:\.\d+)+)(?:(?:[-.]?(rc|alpha|beta)|(a|b))\.?(\d*)|[-.]?(dev)\.?(\d+))?(?:[-.]?(pre|post)\.?(\d*))?`)
	buildWord   = word(`(v)(\d{1,5})|(b|build-?)(\d{4,6})`)
	countWord   = word(`(?:b|r|build-?)(\d{1,6}(?:\.\d+)*)|(\d{1,6})`)
	gpuNumber   = regexp.MustCompile(`^-(b[1-9]00|[2-5]0[5-9]0)-$`)
	stageWord   = word(`rc(\d+)`)
	modelWord   = regexp.MustCompile(`-(deepseek|ds-?[rv]\d|glm|kimi|qwen|llama-?\d|gpt-?oss|minimax|mi[sx]tral|gemma|nemotron|mimo|hunyuan|ernie|step-?\d|phi-?\d)`)
	sameWords   = strings.NewReplacer("x86_64", "amd64", "x86-64", "amd64", "aarch64", "arm64", "_", "-")
)

// spelling is what remains of a tag as its parts are taken out.
type spelling string

// take removes the first match, leaving keep in its place, and returns its groups.
func (s *spelling) take(pattern *regexp.Regexp, keep string) []string {
	text := string(*s)
	at := pattern.FindStringSubmatchIndex(text)
	if at == nil {
		return nil
	}
	*s = spelling(text[:at[0]] + "-" + string(pattern.ExpandString(nil, keep, text, at)) + "-" + text[at[1]:])
	return pattern.FindStringSubmatch(text)
}

func parseTag(name string) tag {
	rest := spelling("-" + sameWords.Replace(strings.ToLower(name)) + "-")
	t := tag{name: name, forModel: modelWord.MatchString(string(rest))}
	for m := rest.take(toolkitWord, ""); m != nil; m = rest.take(toolkitWord, "") {
		t.line.toolkit, t.toolkit = toolkitOf(m[1], m[2])
	}
	rest.take(systemWord, "ubuntu$1$2")
	for m := rest.take(stackWord, ""); m != nil; m = rest.take(stackWord, "") {
		t.stack += m[0]
	}
	t.takeDate(&rest)
	t.takeVersion(&rest)
	if m := rest.take(commitWord, ""); m != nil {
		t.commit = m[1]
		t.line.commit = true
	}
	if !t.line.dated && t.line.versioned && !t.takeDay(&rest) {
		t.takeCount(&rest)
	}
	words := strings.FieldsFunc(string(rest), func(r rune) bool { return r == '-' })
	slices.Sort(words)
	t.line.words = strings.Join(words, "-")
	return t
}

// toolkitOf reads cu129 as 12.9, cu13 as 13, and rocm720 as 7.2.0.
func toolkitOf(name, digits string) (string, numbers) {
	last := len(digits) - 1
	switch {
	case name == "cu":
		name = "cuda"
		fallthrough
	case name == "cuda":
		if len(digits) == 3 && !strings.Contains(digits, ".") {
			digits = digits[:last] + "." + digits[last:]
		}
	case strings.Contains(digits, "."):
	case len(digits) >= 3:
		digits = digits[:last-1] + "." + digits[last-1:last] + "." + digits[last:]
	case len(digits) == 2 && digits >= "40":
		digits = digits[:last] + "." + digits[last:]
	}
	return name, parseNumbers(digits)
}

func (t *tag) takeDate(rest *spelling) {
	after := *rest
	m := after.take(dateWord, "$1")
	if m == nil {
		return
	}
	if date, err := time.Parse("20060102150405", m[2]+m[3]+m[4]+cmp.Or(m[5], "0000")+cmp.Or(m[6], "00")); err == nil {
		*rest = after
		t.date = date
		t.rebuild = atoi(m[7])
		t.line.dated = true
	}
}

func (t *tag) takeVersion(rest *spelling) {
	v := &t.version
	if m := rest.take(versionWord, "$1"); m != nil {
		v.release = parseNumbers(m[2])
		v.serial = atoi(m[5] + m[7])
		v.patch = atoi(m[9])
		v.stage = stages[m[3]+m[4]+m[6]]
		v.side = map[string]int{"pre": -1, "post": 1}[m[8]]
	} else if m := rest.take(buildWord, "$1$3"); m != nil {
		v.release = numbers{atoi(m[2] + m[4])}
	} else {
		return
	}
	t.line.versioned = true
	if m := rest.take(stageWord, ""); m != nil {
		v.stage, v.serial = candidate, atoi(m[1])
	}
	if v.stage == released && v.side < 0 {
		v.stage = development
	}
}

// takeDay reads a month and day. Such as 1012 may be a build number too.
func (t *tag) takeDay(rest *spelling) bool {
	after := *rest
	m := after.take(dayWord, "")
	if m == nil {
		return false
	}
	date, err := time.Parse("0102", m[1])
	if err != nil {
		return false
	}
	*rest = after
	t.date = date
	t.build = numbers{atoi(m[1])}
	t.rebuild = atoi(m[2])
	t.line.counted = true
	return true
}

// takeCount reads a build number. A bare one must follow the version, since after a word it is that word's: debian-12.
func (t *tag) takeCount(rest *spelling) {
	for from := 0; ; {
		at := countWord.FindStringSubmatchIndex(string(*rest)[from:])
		if at == nil {
			return
		}
		before, tail := (*rest)[:from+at[0]], (*rest)[from+at[0]:]
		m := tail.take(countWord, "")
		if !gpuNumber.MatchString(m[0]) && (m[1] != "" || strings.HasSuffix(string(before), "-")) {
			*rest = before + tail
			t.build = parseNumbers(m[1] + m[2])
			t.line.counted = true
			return
		}
		from += at[1] - 1
	}
}

// yearless reports whether the tag gives a month and day alone.
func (t tag) yearless() bool { return t.line.counted && !t.date.IsZero() }

// nightly reports whether the tag names a build of a day or of a commit.
func (t tag) nightly() bool { return t.line.dated || t.line.commit && !t.line.versioned }

// byEvidence reports whether only the registry can say what is newer on the tag's line.
func (t tag) byEvidence() bool { return t.forModel || t.nightly() && !t.line.dated }
