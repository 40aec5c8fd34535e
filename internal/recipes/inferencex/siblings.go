package inferencex

import (
	"regexp"

	"nightjar/tuner"
)

var speculationWord = regexp.MustCompile(`-(mtp\d*|eagle\d*|dspark)\b`)

// linkSiblings pairs recipes that differ only in speculation, and take their
// images from one repository.
func linkSiblings(recipes []tuner.Recipe) {
	families := map[[2]string][]tuner.Key{}
	family := func(r tuner.Recipe) [2]string {
		return [2]string{speculationWord.ReplaceAllString(string(r.Key), ""), imageRepository(r.Image)}
	}
	for _, r := range recipes {
		families[family(r)] = append(families[family(r)], r.Key)
	}
	for i, r := range recipes {
		for _, key := range families[family(r)] {
			if key != r.Key {
				recipes[i].Siblings = append(recipes[i].Siblings, key)
			}
		}
	}
}
