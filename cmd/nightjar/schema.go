package main

import (
	"github.com/spf13/cobra"

	"nightjar/internal/recipes/native"
	"nightjar/internal/yamlfile"
	"nightjar/policies"
)

func newSchemaCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "schema [config|recipe]",
		Short: "Print the JSON Schema of nightjar.yaml or of a recipe",
		Long: `Print a JSON Schema, with which an editor completes and checks the file.
With the YAML language server, name it on the file's first line:

  # yaml-language-server: $schema=nightjar.schema.json`,
		Example: `  nightjar schema > nightjar.schema.json
  nightjar schema recipe > recipe.schema.json`,
		ValidArgs: []string{"config", "recipe"},
		Args:      cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs),
		RunE: func(_ *cobra.Command, args []string) error {
			schema := yamlfile.SchemaOf("Nightjar's settings", policies.Default())
			if len(args) > 0 && args[0] == "recipe" {
				schema = native.Schema()
			}
			a.json = true
			return show(a, schema, nil)
		},
	}
}
