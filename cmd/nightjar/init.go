package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"nightjar/internal/git"
	"nightjar/internal/input"
	"nightjar/internal/recipes/scaffold"
	"nightjar/internal/shellword"
	"nightjar/policies"
	"nightjar/tuner"
)

func newInitCommand(a *app) *cobra.Command {
	var key string
	cmd := &cobra.Command{
		Use:   "init [COMMAND]",
		Short: "Write the settings, and a first recipe, for the repository at hand",
		Long: `Write nightjar.yaml. In a repository without recipes, also write one for each
server that its Compose files, Helm charts, Kustomize overlays or Kubernetes
manifests deploy, and say why any other that looks like a server is passed over.

With COMMAND, write a recipe from the line that starts your server. Give it in
quotes, after --, or as - to paste it on standard input. It is read, never run.

No file is ever overwritten.`,
		Example: `  nightjar init
  nightjar init 'vllm serve Qwen/Qwen3-8B --max-num-seqs 64'
  nightjar init --key qwen -- sglang serve --model-path Qwen/Qwen3-8B --tp 2`,
	}
	cmd.Flags().StringVar(&key, "key", "", "the `KEY` of the recipe made from COMMAND (default: the model's name)")
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w; put a server's command line in quotes, or after --", err)
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request := scaffold.Request{Key: tuner.Key(key)}
		var err error
		if request.Command, err = pastedCommand(args, cmd.InOrStdin()); err != nil {
			return err
		}
		repo, err := a.initRepo()
		if err != nil {
			return err
		}
		root, err := openWorkTree(repo)
		if err != nil {
			return err
		}
		defer root.Close()
		request.Settings = cmp.Or(a.configPath(), filepath.Join(repo, policies.FileName))
		result, err := scaffold.Init(root, request)
		if err != nil {
			return err
		}
		if _, err := git.WorkTree(repo).Root(cmd.Context()); err != nil {
			result.Notes = append(result.Notes, "nights need a git repository, and this folder is in none; run git init")
		}
		return show(a, result, func(w io.Writer) { printInit(w, result) })
	}
	return cmd
}

// initRepo is the configured repository, though --config may not exist yet.
func (a *app) initRepo() (string, error) {
	if _, err := os.Stat(a.configPath()); err != nil || a.repoDir != "" {
		return cmp.Or(a.repoDir, "."), nil //nolint:nilerr // init is about to write the file
	}
	cfg, err := a.config()
	return cfg.Repo, err
}

func pastedCommand(args []string, stdin io.Reader) (string, error) {
	switch {
	case len(args) != 1:
		return shellword.Quote(args...), nil
	case args[0] != "-":
		return args[0], nil
	}
	data, err := io.ReadAll(io.LimitReader(stdin, 1<<20))
	if err == nil && len(data) == 0 {
		err = input.Errorf("standard input is empty; paste the line that starts your server")
	}
	if err == nil {
		data, err = input.Text("standard input", data)
	}
	return string(data), err
}

func printInit(w io.Writer, r scaffold.Result) {
	for _, file := range r.Files {
		fmt.Fprintln(w, "Wrote", printable(file))
	}
	for _, file := range r.Kept {
		fmt.Fprintln(w, "Kept", printable(file), "as it is")
	}
	for _, note := range r.Notes {
		fmt.Fprintln(w, "Note:", printable(note))
	}
	if r.Recipes == 0 {
		fmt.Fprint(w, "\nFound no recipe, and no server in a Compose, Helm or Kubernetes file.\nMake a first recipe from the line that starts yours:\n  nightjar init 'vllm serve Qwen/Qwen3-8B --max-num-seqs 64'\n")
		return
	}
	first := "Nights read what is committed, so commit them first."
	if r.Format == scaffold.InferenceX {
		first = "Nights read them from origin, on GitHub, and open pull requests there."
	}
	fmt.Fprintf(w, `
Recipes: %d, in the %s format. %s Next:
  nightjar recipes   what Nightjar understood
  nightjar doctor    whether it can reach all that it needs
  nightjar plan      what it would try tonight
`, r.Recipes, r.Format, first)
}
