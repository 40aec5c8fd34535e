package main

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"nightjar/agent"
	"nightjar/internal/input"
	"nightjar/internal/recipes"
	"nightjar/tuner"
)

func newEditCommand(a *app) *cobra.Command {
	var pr int
	cmd := &cobra.Command{
		Use:   "edit KEY",
		Short: "Apply a change to a recipe in the working tree",
		Long:  "Apply a change exactly as a pull request of Nightjar's would, and measure nothing.\nOnly the bytes that must change do, and either every file is written or none.",
		Example: `  nightjar edit qwen3-8b --set max-num-seqs=128 --unset enforce-eager
  nightjar edit qwen3-8b --set enable-dbo --when 'conc>=256'
  nightjar edit dsr1-fp8-mi355x-sglang --image lmsysorg/sglang:v0.5.12-rocm700-mi35x --pr 1234`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeKeys,
	}
	readChange := addChangeFlags(cmd)
	cmd.Flags().IntVar(&pr, "pr", 0, "the pull request's number `N`, for the changelog's link")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		change, err := readChange()
		switch {
		case err != nil:
			return err
		case change.Empty():
			return input.Errorf("there is no change; give --image, --set, --unset, --rename, --env or --unset-env")
		case cmd.Flags().Changed("pr") && pr < 1:
			return input.Errorf("--pr %d is not a pull request's number; write 1 or more", pr)
		}
		root, err := a.workTree()
		if err != nil {
			return err
		}
		defer root.Close()
		edit, err := recipes.Detect(root.FS()).Edit(root.FS(), []tuner.Key{tuner.Key(args[0])}, change, agent.PullLink{Number: pr})
		if err != nil {
			return err
		}
		if err := recipes.Write(root, edit.Files); err != nil {
			return err
		}
		result := editView{append([]string{}, slices.Sorted(maps.Keys(edit.Files))...), append([]tuner.Key{}, edit.Keys...)}
		return show(a, result, func(w io.Writer) { result.print(w, tuner.Key(args[0])) })
	}
	return cmd
}

type editView struct {
	Files   []string    `json:"files"`
	Recipes []tuner.Key `json:"recipes"`
}

func (v editView) print(w io.Writer, asked tuner.Key) {
	if len(v.Files) == 0 {
		fmt.Fprintln(w, "Nothing to change: the recipe is like that already.")
		return
	}
	for _, file := range v.Files {
		fmt.Fprintln(w, "Edited", printable(file))
	}
	for _, key := range v.Recipes {
		if key != asked {
			fmt.Fprintf(w, "This changes %s too.\n", printable(string(key)))
		}
	}
}
