package yamlfile

import (
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"nightjar/internal/input"
)

var (
	severalNumbers      = regexp.MustCompile(`[\dkK][,; ]+\d`)
	spacedNumbers       = regexp.MustCompile(`[\dkK] +\d`)
	listDivider         = regexp.MustCompile(` *(; *|, +)`)
	spacedDivider       = regexp.MustCompile(`\s*(;\s*|,\s+)`)
	commaGrouped        = regexp.MustCompile(`^[1-9]\d{0,2}(,\d{3})+$`)
	zeroLed             = regexp.MustCompile(`\b\d{1,3},0\d\d\b`)
	decimalComma        = regexp.MustCompile(`^\d+,\d+$`)
	numberList          = regexp.MustCompile(`^\d+([.,]\d+)?[kK]?( *(; *|, +)\d+([.,]\d+)?[kK]?)+$`)
	durationPart        = regexp.MustCompile(`^([\d.,]+)\s*([a-zµ]+)\s*`)
	inTypographicQuotes = regexp.MustCompile(`^[“„‘][^“”‘’]*[”“’]$`)
	durationType        = reflect.TypeFor[time.Duration]()
)

var durationUnits = map[time.Duration]string{
	time.Microsecond:   " us µs ",
	time.Millisecond:   " ms msec millisecond milliseconds ",
	time.Second:        " s sec secs second seconds ",
	time.Minute:        " m min mins minute minutes ",
	time.Hour:          " h hr hrs hour hours ",
	24 * time.Hour:     " d day days ",
	7 * 24 * time.Hour: " w week weeks ",
}

func setScalar(v reflect.Value, text string, signed bool) error {
	switch {
	case v.Kind() == reflect.String:
		v.SetString(text)
	case v.Kind() == reflect.Bool:
		b, err := input.Bool(text)
		v.SetBool(b)
		return err
	case v.Type() == durationType:
		d, err := parseDuration(text)
		v.SetInt(int64(d))
		return err
	case (!signed || v.CanUint()) && strings.HasPrefix(strings.TrimSpace(text), "-"):
		return fmt.Errorf("%q is negative; write 0 or more", text)
	case v.CanFloat():
		x, err := input.Number(text)
		v.SetFloat(x)
		return err
	default:
		return setWhole(v, text)
	}
	return nil
}

func setWhole(v reflect.Value, text string) error {
	// Identifiers and seeds may be larger than any count.
	i, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil {
		count, err := input.Count(text)
		if err != nil {
			return err
		}
		i = int64(count)
	}
	switch {
	case v.CanInt() && !v.OverflowInt(i):
		v.SetInt(i)
	case v.CanUint() && !v.OverflowUint(uint64(i)):
		v.SetUint(uint64(i))
	default:
		return fmt.Errorf("%q is out of range; write a smaller number", text)
	}
	return nil
}

// parseDuration reads what time.ParseDuration does, and also "2 days" and "1,5 h".
func parseDuration(text string) (time.Duration, error) {
	rest := strings.ToLower(strings.TrimSpace(text))
	if rest == "0" {
		return 0, nil
	}
	var total float64
	for {
		m := durationPart.FindStringSubmatch(rest)
		if m == nil || unit(m[2]) == 0 {
			return 0, fmt.Errorf("%q is not a length of time; write a number with its unit, such as 500ms, 2s, 90m, 8h or 14d", text)
		}
		count, err := input.Number(m[1])
		if err != nil {
			return 0, err
		}
		if total += count * float64(unit(m[2])); total >= math.MaxInt64 {
			return 0, fmt.Errorf("%q is longer than 290 years; write less", text)
		}
		if rest = rest[len(m[0]):]; rest == "" {
			return time.Duration(math.Round(total)), nil
		}
	}
}

// spellDuration writes 14d for 336h0m0s.
func spellDuration(d time.Duration) string {
	for i, length := range []time.Duration{24 * time.Hour, time.Hour, time.Minute} {
		if d%length == 0 {
			return fmt.Sprintf("%d%c", d/length, "dhm"[i])
		}
	}
	return d.String()
}

func unit(name string) time.Duration {
	for length, names := range durationUnits {
		if strings.Contains(names, " "+name+" ") {
			return length
		}
	}
	return 0
}
