package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"nightjar/internal/input"
	"nightjar/internal/recipes"
	"nightjar/tuner"
)

func newNewCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "new KEY --from SIBLING",
		Short: "Write a new recipe into the working tree, after a sibling",
		Long: "Copy a sibling, and make what the new key says: speculation for -mtp, or other hardware,\n" +
			"precision or model, as the repository's other recipes have them. No other recipe changes.",
		Example: `  nightjar new dsr1-fp8-mi355x-sglang-mtp --from dsr1-fp8-mi355x-sglang --pr 1234
  nightjar new qwen3-8b-wide --from qwen3-8b --set max-num-seqs=512`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	from := cmd.Flags().String("from", "", "the recipe to copy, `SIBLING`")
	like := addLikeFlag(cmd)
	readChange := addChangeFlags(cmd)
	readLink := addPullFlag(cmd, "the pull request's number `N`, for the changelog's link")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		change, err := readChange()
		if err != nil {
			return err
		}
		if *from == "" {
			return input.Errorf("--from is missing; name the recipe to copy, which 'nightjar recipes' lists")
		}
		change.New = &tuner.Addition{Key: tuner.Key(strings.TrimSpace(args[0])), Like: like()}
		root, err := a.workTree()
		if err != nil {
			return err
		}
		defer root.Close()
		link, err := readLink(cmd.Context(), root.Name())
		if err != nil {
			return err
		}
		edit, err := recipes.Detect(root.FS()).Edit(root.FS(), keys([]string{strings.TrimSpace(*from)}), change, link)
		if err != nil {
			return err
		}
		if err := recipes.Write(root, edit.Files); err != nil {
			return err
		}
		files := slices.Sorted(maps.Keys(edit.Files))
		return show(a, map[string][]string{"files": files}, func(w io.Writer) {
			for _, file := range files {
				fmt.Fprintln(w, "Wrote", printable(file))
			}
		})
	}
	return cmd
}

func addLikeFlag(cmd *cobra.Command) func() tuner.Key {
	like := cmd.Flags().String("like", "", "have the new recipe take after `DONOR`, in place of the most alike")
	return func() tuner.Key { return tuner.Key(strings.TrimSpace(*like)) }
}
