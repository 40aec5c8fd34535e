package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"nightjar/agent/seam"
	"nightjar/internal/input"
	"nightjar/internal/registry"
)

func newNextImageCommand(a *app) *cobra.Command {
	var tags, arch string
	cmd := &cobra.Command{
		Use:   "next-image IMAGE",
		Short: "Name the image to bump to",
		Long: `Name the newest image that keeps IMAGE's GPU family, variant and architecture,
pinned by digest. With --tags it asks no registry, and so checks no platform.`,
		Example: `  nightjar next-image lmsysorg/sglang:v0.5.12-rocm700-mi30x
  nightjar next-image vllm/vllm-openai:v0.21.0 --arch arm64
  nightjar next-image 'nvcr.io#nvidia/tensorrt-llm/release:1.3.0rc14' --tags tags.txt`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := a.config()
			if err != nil {
				return err
			}
			var bump seam.Bump
			switch image := args[0]; {
			case strings.TrimSpace(image) == "":
				err = input.Errorf("the image is empty; write REPOSITORY:TAG")
			case cmd.Flags().Changed("tags"):
				bump, err = registry.NextInFile(image, tags, cfg.Images)
			default:
				bump, err = registry.New(cfg.Images, time.Now).Next(cmd.Context(), image, arch)
			}
			if err != nil {
				return err
			}
			result := struct {
				Image  string `json:"image"`
				Reason string `json:"reason"`
				Behind int    `json:"behind"`
			}{bump.Image, bump.Reason, bump.Behind}
			return show(a, result, func(w io.Writer) {
				if bump.Image == "" {
					fmt.Fprintf(w, "No bump: %s.\n", bump.Reason)
				} else {
					fmt.Fprintf(w, "%s\n%s.\n", bump.Image, bump.Reason)
				}
			})
		},
	}
	cmd.Flags().StringVar(&tags, "tags", "", "choose from a `FILE` of tags, one a line")
	cmd.Flags().StringVar(&arch, "arch", "", "the `ARCH` that it must run on (default: all that IMAGE does)")
	cmd.MarkFlagsMutuallyExclusive("tags", "arch")
	return cmd
}
