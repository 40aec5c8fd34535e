package deployed

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/recipes/deploy"
	"nightjar/policies/engines"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
)

// This file knows the servers that are more than one container, for which one launch would be a stand-in.

const useScript = "to measure it, give the recipe a script that starts all of it"

// phase is a server's part where prefill and decode run apart.
type phase string

const (
	prefill phase = "prefill"
	decode  phase = "decode"
)

var (
	producer = regexp.MustCompile(`kv_role\W+kv_producer`)
	consumer = regexp.MustCompile(`kv_role\W+kv_consumer`)
)

// flag returns the value of a flag, in any spelling.
func flag(engine engines.Engine, s tuner.Settings, name string) string {
	server := deploy.Server{Engine: engine}
	for given, value := range s.Args {
		if server.Canonical(given) == server.Canonical(name) && value != tuner.Off {
			return value
		}
	}
	return ""
}

func phaseOf(engine engines.Engine, s tuner.Settings) phase {
	transfer, mode := flag(engine, s, "kv-transfer-config"), phase(flag(engine, s, "disaggregation-mode"))
	switch {
	case mode == prefill || producer.MatchString(transfer) || flag(engine, s, "is-prefill-worker") != "":
		return prefill
	case mode == decode || consumer.MatchString(transfer) || flag(engine, s, "is-decode-worker") != "":
		return decode
	}
	return ""
}

// statedPhase is the phase that the container's flags or name show.
func (c *Container) statedPhase() phase {
	if own := phaseOf(c.Server.Engine, c.settings()); own != "" {
		return own
	}
	if strings.Contains(strings.ToLower(c.Workload+c.Name), string(prefill)) {
		return prefill
	}
	return ""
}

// phase is empty for a server that does both.
func (c *Container) phase() phase {
	own := c.statedPhase()
	if own == "" && slices.ContainsFunc(c.deployment.Containers,
		func(o *Container) bool { return c.isLike(o) && o.statedPhase() == prefill }) {
		return decode
	}
	return own
}

// isLike reports whether two containers serve the same model with the same engine.
func (c *Container) isLike(o *Container) bool {
	return c.IsServer && o.IsServer && c.Server.Engine == o.Server.Engine && c.Server.Model == o.Server.Model
}

func (c *Container) footprint() knobs.Footprint {
	return knobs.FootprintOf(c.Server.Engine, c.settings(), c.GPUs, engines.Builtin())
}

// isRankOf reports whether two containers are parts of one server, which must have the same flags.
func (c *Container) isRankOf(o *Container) bool {
	switch {
	case c == o:
		return true
	case !c.IsServer || !o.IsServer || c.phase() != o.phase():
		return false
	case c.object == o.object && (c.kind() == leaderWorkerSet || c.kind() == kserveLLM):
		return c.Server.Engine == o.Server.Engine && c.pod.Path() != o.pod.Path()
	}
	return c.isLike(o) && c.footprint().Nodes > 1 && o.footprint().Nodes > 1 && c.meetingPlace() == o.meetingPlace()
}

// worksFor reports whether a container lends its node to a server in another pod of its
// group, as a worker of Ray does. It has no flags of the server's, but runs its ranks.
func (c *Container) worksFor(server *Container) bool {
	return c.object == server.object && c.kind() == leaderWorkerSet && c.pod.Path() != server.pod.Path() &&
		c.Image == server.Image && c.node.Parent().Key() == "containers"
}

// meetingPlace returns the port at which the ranks of a server find each other.
func (c *Container) meetingPlace() string {
	s := c.settings()
	_, port, _ := strings.Cut(flag(c.Server.Engine, s, "dist-init-addr"), ":")
	return cmp.Or(port, flag(c.Server.Engine, s, "master-port"))
}

// isRoleOf reports whether one container prefills for the other.
func (c *Container) isRoleOf(o *Container) bool {
	return c.isLike(o) && c.phase() != "" && o.phase() != "" && c.phase() != o.phase()
}

// cacheFlags shape the KV cache, so prefill and decode must agree on them.
var cacheFlags = strings.Fields(`block-size page-size kv-cache-dtype dtype quantization max-model-len context-length
	attention-backend disaggregation-transfer-backend`)

// StandIn says why starting one server with these words and settings, and asking it for
// text, would not measure what is deployed, and what would. It returns "" if it would.
func StandIn(engine engines.Engine, launcher []string, s tuner.Settings) string {
	value := func(name string) string {
		given := s.Env["LLAMA_ARG_"+strings.ToUpper(name)]
		if engine != engines.LlamaCpp || slices.Contains([]string{"0", "false", "off"}, strings.ToLower(given)) {
			given = ""
		}
		return cmp.Or(flag(engine, s, name), given)
	}
	local := value("data-parallel-size-local")
	pools := value("runner") == "pooling" || slices.Contains([]string{"embed", "embedding", "classify", "score",
		"reward"}, cmp.Or(value("task"), value("convert")))
	switch {
	case pools || value("is-embedding")+value("embedding")+value("embeddings")+value("reranking")+value("rerank") != "":
		return "it serves embeddings or scores, and the load generator asks for text; " +
			"to measure it, give the recipe a script that sends such requests"
	case phaseOf(engine, s) != "":
		return fmt.Sprintf("it is the %s half of a server that runs prefill and decode apart; %s", phaseOf(engine, s),
			useScript)
	case knobs.FootprintOf(engine, s, 1, engines.Builtin()).Nodes > 1, value("headless") != "",
		local != "" && local != cmp.Or(value("data-parallel-size"), local):
		return "it runs on several nodes, and a launch has one; " + useScript
	case slices.ContainsFunc(launcher, func(word string) bool { return strings.HasPrefix(word, "dynamo.") }):
		return "it is a worker of Dynamo, which answers only through its front end; " + useScript
	}
	return ""
}

// StandIn says why launching the container alone would not measure what is deployed, and what would.
func (c *Container) StandIn() string {
	s := c.settings()
	size, _ := strconv.Atoi(c.object.Get("spec", "leaderWorkerTemplate", "size").Text())
	kind, needs := c.kind(), c.footprint()
	apart := slices.ContainsFunc(c.deployment.Containers, c.isRoleOf)
	own := StandIn(c.Server.Engine, c.Command().Launcher(), s)
	switch {
	case own != "":
		return own
	case apart:
		return fmt.Sprintf("it is the %s half of a server that runs prefill and decode apart; %s", c.phase(), useScript)
	case size > 1 || strings.HasPrefix(kind, "Ray"):
		return "it runs on several nodes, and a launch has one; " + useScript
	case c.GPUs > 0 && needs.Stated && needs.GPUs > c.GPUs:
		return fmt.Sprintf("its flags take %d GPUs and its container has %d, so it needs other nodes too; %s", needs.GPUs,
			c.GPUs, useScript)
	case c.sharesCache():
		return "it shares a KV cache with other servers; " + useScript
	}
	return ""
}

var (
	remoteURL       = regexp.MustCompile(`(?m)^[^#\n]*remote_url\W+\w+://`)
	remoteConnector = regexp.MustCompile(`MooncakeStore|LMCacheMP`)
)

// sharesCache reports whether the server keeps its KV cache in a store that others fill and read.
func (c *Container) sharesCache() bool {
	s := c.settings()
	transfer, store := flag(c.Server.Engine, s, "kv-transfer-config"), flag(c.Server.Engine, s, "hicache-storage-backend")
	return s.Env["LMCACHE_REMOTE_URL"] != "" || store != "" && store != "file" || remoteConnector.MatchString(transfer) ||
		remoteURL.MatchString(transfer+c.fileAt(s.Env["LMCACHE_CONFIG_FILE"]).text)
}

// Unlaunchable says why the rendering does not tell all of how the container starts, and what would. It
// returns "" if it does.
func (c *Container) Unlaunchable() string {
	started, _ := c.Command().Program()
	switch s, kind := c.settings(), c.kind(); {
	case c.Server.Engine == "":
		return "its command and image do not show which engine it starts; write the recipe's serve"
	case kind == dynamoGraph || kind == kserveLLM || strings.HasSuffix(kind, "ServingRuntime"),
		kind == kserveService && (c.pod == nil || s.Env["STORAGE_URI"] != ""):
		return "the controller of this " + kind +
			" makes up the pod; to measure it, give the recipe a script, or a serve that starts the server as that does"
	case started == "" && len(c.entry) == 0 && c.Server.Model == "" && c.Server.Engine != engines.LlamaCpp &&
		c.Server.ConfigName(c.flags()) == "":
		return "its image's own entry point picks the model, and the repository does not show how; " +
			"write the recipe's serve, with that entry point"
	case c.Command().Start().Numbered:
		return "its script takes its arguments by their places; write the recipe's serve"
	case c.node.Get("build").Exists():
		return "Compose builds its image, and a launch only pulls one; " +
			"push the image and take build out, or write the recipe's serve"
	}
	return ""
}

// Uncounted reports whether the server is meant to spread over several GPUs, and only its host says how many.
func (c *Container) Uncounted() bool {
	mode := flag(c.Server.Engine, c.settings(), "split-mode")
	return c.AllGPUs && !c.footprint().Stated && mode != "" && mode != "none"
}
