package checklist

import "testing"

func TestWordedTellsARemedyFromASecondError(t *testing.T) {
	const twoErrors = `Get "https://r/v2/": connection refused; Get "http://r/v2/": connection refused`
	for message, want := range map[string][2]string{
		"it is shut; open it": {"it is shut", "open it"},
		twoErrors:             {twoErrors, "the usual"},
	} {
		if c := Worded("name", message, "the usual"); [2]string{c.Detail, c.Remedy} != want {
			t.Errorf("%s gives %+v", message, c)
		}
	}
}
