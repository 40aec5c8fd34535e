package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"nightjar/internal/recipes"
	"nightjar/internal/recipes/native"
	"nightjar/internal/report"
	"nightjar/policies"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

type recipeView struct {
	Key      tuner.Key         `json:"key"`
	Engine   engines.Engine    `json:"engine"`
	Image    string            `json:"image"`
	Model    string            `json:"model"`
	Files    []string          `json:"files"`
	Args     map[string]string `json:"args"`
	Env      map[string]string `json:"env"`
	Editable bool              `json:"editable"`
	Problems []string          `json:"problems"`
	Points   []recipePointView `json:"points"`
}

type recipePointView struct {
	ID      tuner.PointID `json:"id"`
	ISL     int           `json:"isl"`
	OSL     int           `json:"osl"`
	Conc    int           `json:"conc"`
	GPUs    int           `json:"gpus"`
	Dataset string        `json:"dataset"`
	Rate    float64       `json:"request_rate"`
	// What holds at this point on top of the recipe's own.
	Args map[string]string `json:"args"`
	Env  map[string]string `json:"env"`
}

func newRecipesCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "recipes [KEY...]",
		Short: "Show what Nightjar understood of the working tree's recipes",
		Long:  "Without a key, list every recipe. With keys or patterns, show those recipes in full.",
		Example: `  nightjar recipes
  nightjar recipes qwen3-8b
  nightjar recipes 'dsr1-*' --json`,
		ValidArgsFunction: a.completeKeys,
		RunE: func(_ *cobra.Command, keys []string) error {
			all, err := a.workingRecipes()
			if err != nil {
				return err
			}
			picked, err := pickRecipes(all, keys)
			if err != nil {
				return err
			}
			if len(all) == 0 {
				fmt.Fprintln(a.stderr, "No recipes here. Make a first one with nightjar init.")
			}
			views := make([]recipeView, len(picked))
			for i, r := range picked {
				views[i] = viewRecipe(r)
			}
			return show(a, views, func(w io.Writer) {
				if len(keys) == 0 {
					printRecipeList(w, views)
				} else {
					printRecipeDetails(w, views)
				}
			})
		},
	}
}

func (a *app) workingRecipes() ([]tuner.Recipe, error) {
	root, err := a.workTree()
	if err != nil {
		return nil, err
	}
	defer root.Close()
	repository, err := recipes.Detect(root.FS()).Read(root.FS())
	return repository.Recipes, err
}

// completeKeys offers the working tree's recipes to a shell.
func (a *app) completeKeys(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	all, _ := a.workingRecipes() // a shell has no use for the error
	keys := make([]cobra.Completion, len(all))
	for i, r := range all {
		keys[i] = string(r.Key)
	}
	return keys, cobra.ShellCompDirectiveNoFileComp
}

// pickRecipes returns the recipes that any of the patterns names; all for none.
func pickRecipes(all []tuner.Recipe, patterns []string) ([]tuner.Recipe, error) {
	keys := make([]tuner.Key, len(all))
	for i, r := range all {
		keys[i] = r.Key
	}
	names := func(pattern string, key tuner.Key) bool {
		if slices.Contains(keys, tuner.Key(pattern)) {
			return pattern == string(key)
		}
		return policies.Selection{Include: []string{pattern}}.Includes(string(key))
	}
	for _, pattern := range patterns {
		if !slices.ContainsFunc(keys, func(key tuner.Key) bool { return names(pattern, key) }) {
			return nil, native.NoSuchRecipe(tuner.Key(pattern), keys)
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(r tuner.Recipe) bool {
		return len(patterns) > 0 && !slices.ContainsFunc(patterns, func(pattern string) bool { return names(pattern, r.Key) })
	}), nil
}

func viewRecipe(r tuner.Recipe) recipeView {
	view := recipeView{
		Key: r.Key, Engine: r.Engine, Image: r.Image, Model: r.Model, Editable: r.Editable,
		Files: report.List(r.Files), Problems: report.List(r.Problems),
		Args: report.Object(r.Settings.Args), Env: report.Object(r.Settings.Env), Points: []recipePointView{},
	}
	for _, p := range r.Points {
		own := r.ByPoint[p.ID()]
		view.Points = append(view.Points, recipePointView{p.ID(), p.ISL, p.OSL, p.Conc, p.GPUs(), p.Dataset, p.Rate, report.Object(own.Args), report.Object(own.Env)})
	}
	return view
}

func printRecipeList(w io.Writer, views []recipeView) {
	if len(views) == 0 {
		return
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "KEY\tENGINE\tPOINTS\tEDITABLE\tIMAGE")
	for _, v := range views {
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s\n", printable(string(v.Key)), v.Engine, len(v.Points), map[bool]string{true: "yes", false: "no"}[v.Editable], printable(cmp.Or(v.Image, "-")))
	}
	_ = table.Flush()
	heading := "\nProblems:\n"
	for _, v := range views {
		for _, problem := range v.Problems {
			fmt.Fprintf(w, "%s  %s\n", heading, printable(string(v.Key)+": "+problem))
			heading = ""
		}
	}
}

func printRecipeDetails(w io.Writer, views []recipeView) {
	for i, v := range views {
		if i > 0 {
			fmt.Fprintln(w)
		}
		fmt.Fprintln(w, printable(string(v.Key)))
		section := func(label string, lines ...string) {
			for _, line := range lines {
				if line != "" {
					fmt.Fprintf(w, "  %-9s %s\n", label, printable(line))
					label = ""
				}
			}
		}
		section("engine", string(v.Engine))
		section("image", v.Image)
		section("model", v.Model)
		section("files", v.Files...)
		section("flags", settingLines(v.Args)...)
		section("env", settingLines(v.Env)...)
		var points []string
		for _, p := range v.Points {
			points = append(points, strings.Join(slices.Concat([]string{string(p.ID)}, settingLines(p.Args), settingLines(p.Env)), "  "))
		}
		section("points", points...)
		section("problems", v.Problems...)
	}
}

func settingLines(settings map[string]string) []string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		lines = append(lines, name+"="+settings[name])
	}
	return lines
}
