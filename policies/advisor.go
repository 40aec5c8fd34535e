package policies

// Advisor configures the optional LLM that suggests changes. It is off
// without a model.
type Advisor struct {
	BaseURL   string `yaml:"base_url"`
	Model     string `yaml:"model"`
	APIKeyEnv string `yaml:"api_key_env"`
	Tokens    int    `yaml:"tokens"` // per night
}

func defaultAdvisor() Advisor { return Advisor{Tokens: 200_000} }
