package policies

// Engine is an inference server's family. Its catalogue bears its name.
type Engine string

// The engines that Nightjar ships a catalogue for, and the rest.
const (
	SGLang      Engine = "sglang"
	VLLM        Engine = "vllm"
	TensorRTLLM Engine = "trtllm"
	ATOM        Engine = "atom"
	LlamaCpp    Engine = "llama.cpp"
	OtherEngine Engine = "other"
)
