package main

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"nightjar/internal/input"
	"nightjar/internal/recipes"
	"nightjar/internal/report"
	"nightjar/policies/engines"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
)

func newEditCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "edit KEY",
		Short: "Apply a change to a recipe in the working tree",
		Long:  "Apply a change exactly as a pull request of Nightjar's would, and measure nothing.\nOnly the bytes that must change do, and either every file is written or none.\nA new image brings with it the renames and removals of flags that it calls for.",
		Example: `  nightjar edit qwen3-8b --set max-num-seqs=128 --unset enforce-eager
  nightjar edit qwen3-8b --set enable-dbo --when 'conc>=256'
  nightjar edit dsr1-fp8-mi355x-sglang --image lmsysorg/sglang:v0.5.12-rocm700-mi35x --pr 1234`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeKeys,
	}
	readChange := addChangeFlags(cmd)
	readLink := addPullFlag(cmd, "the pull request's number `N`, for the changelog's link")
	asTyped := cmd.Flags().Bool("no-migrate", false, "keep the flags that the new image has renamed or removed")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		change, err := readChange()
		if err != nil {
			return err
		}
		if change.Empty() {
			return input.Errorf("there is no change; give --image, --set, --unset, --rename, --env, --unset-env, --row or --change")
		}
		root, err := a.workTree()
		if err != nil {
			return err
		}
		defer root.Close()
		link, err := readLink(cmd.Context(), root.Name())
		if err != nil {
			return err
		}
		key := tuner.Key(args[0])
		var notes []string
		if change.Image != "" && !*asTyped {
			if change, notes, err = a.migrate(key, change); err != nil {
				return err
			}
		}
		edit, err := recipes.Detect(root.FS()).Edit(root.FS(), []tuner.Key{key}, change, link)
		if err != nil && len(notes) > 0 {
			return fmt.Errorf("%w\nThe new image needs flags to be migrated; --no-migrate leaves that to you", err)
		} else if err != nil {
			return err
		}
		if err := recipes.Write(root, edit.Files); err != nil {
			return err
		}
		result := editView{report.List(slices.Sorted(maps.Keys(edit.Files))), report.List(edit.Keys), report.List(notes)}
		return show(a, result, func(w io.Writer) { result.print(w, key) })
	}
	return cmd
}

// migrate adds to a bump the renames and removals that its image calls for.
func (a *app) migrate(key tuner.Key, bump tuner.Change) (tuner.Change, []string, error) {
	cfg, err := a.config()
	if err != nil {
		return bump, nil, err
	}
	known, err := engines.Load(cfg.Tuning)
	if err != nil {
		return bump, nil, err
	}
	all, err := a.workingRecipes()
	i := slices.IndexFunc(all, func(r tuner.Recipe) bool { return r.Key == key })
	if i < 0 {
		return bump, nil, err // the edit names the nearest key
	}
	change, notes := knobs.Migrate(all[i], bump, known)
	return change, notes, nil
}

type editView struct {
	Files   []string    `json:"files"`
	Recipes []tuner.Key `json:"recipes"`
	Notes   []string    `json:"notes"`
}

func (v editView) print(w io.Writer, asked tuner.Key) {
	if len(v.Files) == 0 {
		fmt.Fprintln(w, "Nothing to change: the recipe is like that already.")
		return
	}
	for _, file := range v.Files {
		fmt.Fprintln(w, "Edited", printable(file))
	}
	for _, note := range v.Notes {
		fmt.Fprintf(w, "For the new image: %s.\n", printable(note))
	}
	for _, key := range v.Recipes {
		if key != asked {
			fmt.Fprintf(w, "This changes %s too.\n", printable(string(key)))
		}
	}
}
