package attempt

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"testing"

	"nightjar/store"
)

func TestTheManualsDiagramIsTheTableOfStates(t *testing.T) {
	manual, err := os.ReadFile("../../docs/operations.md")
	if err != nil {
		t.Fatal(err)
	}
	var drawn, legal []string
	for _, edge := range regexp.MustCompile(`(?m)^\s+([a-z-]+) --> (?:\|.*\| )?([a-z-]+)$`).FindAllStringSubmatch(string(manual), -1) {
		drawn = append(drawn, edge[1]+" → "+edge[2])
	}
	for from, targets := range Moves {
		for _, to := range targets {
			legal = append(legal, fmt.Sprint(from, " → ", to))
		}
	}
	slices.Sort(drawn)
	slices.Sort(legal)
	if !slices.Equal(drawn, legal) {
		t.Errorf("the manual draws\n%q\nand the table has\n%q", drawn, legal)
	}
}

func TestAMoveThatIsNotInTheTableIsRefused(t *testing.T) {
	a := &Attempt{Attempt: &store.Attempt{State: store.Measuring}}
	defer func() {
		if recover() == nil || a.State != store.Measuring {
			t.Errorf("an attempt without a verdict became %s", a.State)
		}
	}()
	a.Move(store.InReview, "Ready")
}
