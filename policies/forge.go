package policies

// ForgeKind says where pull requests live.
type ForgeKind string

// The forges.
const (
	LocalForge  ForgeKind = "local"
	GitHubForge ForgeKind = "github"
)

// UnmarshalText accepts the constants' names.
func (k *ForgeKind) UnmarshalText(text []byte) error { return choose(k, text, LocalForge, GitHubForge) }

// Forge configures the home of pull requests.
type Forge struct {
	Kind     ForgeKind `yaml:"kind"`
	TokenEnv string    `yaml:"token_env"`
}

func defaultForge() Forge { return Forge{Kind: LocalForge, TokenEnv: "GITHUB_TOKEN"} }
