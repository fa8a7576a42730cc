package provider

import (
	"cmp"
	"net"
	"net/url"
	"path"
	"slices"
	"strings"

	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/model/openai"
)

// A preset is a provider that needs no config.
type preset struct {
	id, baseURL string
	keyVars     []string // none for a runtime on this machine
	protocol    protocol
	vendor      openai.Vendor
	families    map[string]protocol // the API of a model that the catalogue lacks, by how its name begins
	messagesURL string              // where it serves Messages, if not at baseURL
	tells       bool                // its list of models gives their windows
	affinity    string              // a header in which it wants an id, to keep one client's requests together
}

// presets lists the runtimes first, in the order in which they are preferred.
func presets() []preset {
	hosted := func(id, baseURL, keyVars string, p protocol, v openai.Vendor) preset {
		return preset{id: id, baseURL: baseURL, keyVars: strings.Fields(keyVars), protocol: p, vendor: v}
	}
	telling := func(p preset) preset {
		p.tells = true
		return p
	}
	opencode := func(id, root string) preset {
		p := hosted(id, root+"/openai/v1", "OPENCODE_API_KEY", chatAPI, "")
		p.messagesURL = root + "/anthropic/v1"
		p.families = map[string]protocol{
			"gpt-":    responsesAPI,
			"grok-":   responsesAPI,
			"muse-":   responsesAPI,
			"claude-": messagesAPI,
			"qwen":    messagesAPI,
		}
		p.affinity = "X-Opencode-Session"
		return p
	}
	return []preset{
		{id: "ollama", baseURL: "http://127.0.0.1:11434/v1"},
		{id: "llama.cpp", baseURL: "http://127.0.0.1:8080/v1"},
		{id: "lmstudio", baseURL: "http://127.0.0.1:1234/v1"},
		{id: "vllm", baseURL: "http://127.0.0.1:8000/v1"},
		telling(hosted("anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", messagesAPI, "")),
		hosted(azureID, "", "AZURE_API_KEY AZURE_OPENAI_API_KEY", responsesAPI, ""),
		hosted("cerebras", "https://api.cerebras.ai/v1", "CEREBRAS_API_KEY", chatAPI, ""),
		hosted("deepinfra", "https://api.deepinfra.com/v1/openai", "DEEPINFRA_API_KEY", chatAPI, ""),
		hosted("deepseek", "https://api.deepseek.com", "DEEPSEEK_API_KEY", chatAPI, openai.DeepSeek),
		hosted("fireworks-ai", "https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY", chatAPI, ""),
		hosted("google", "https://generativelanguage.googleapis.com/v1beta/openai",
			"GOOGLE_GENERATIVE_AI_API_KEY GEMINI_API_KEY GOOGLE_API_KEY", chatAPI, openai.Google),
		telling(hosted("groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY", chatAPI, openai.Groq)),
		hosted("minimax", "https://api.minimax.io/anthropic/v1", "MINIMAX_API_KEY", messagesAPI, ""),
		telling(hosted("mistral", "https://api.mistral.ai/v1", "MISTRAL_API_KEY", chatAPI, openai.Mistral)),
		telling(hosted("moonshotai", "https://api.moonshot.ai/v1", "MOONSHOT_API_KEY", chatAPI, "")),
		hosted("ollama-cloud", "https://ollama.com/v1", "OLLAMA_API_KEY", chatAPI, ""),
		hosted("openai", "https://api.openai.com/v1", "OPENAI_API_KEY", responsesAPI, ""),
		opencode("opencode", "https://opencode.ai/inference"),
		opencode("opencode-go", "https://opencode.ai/inference/go"),
		telling(hosted("openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", chatAPI, openai.OpenRouter)),
		telling(hosted("togetherai", "https://api.together.xyz/v1", "TOGETHER_API_KEY", chatAPI, "")),
		hosted("xai", "https://api.x.ai/v1", "XAI_API_KEY", chatAPI, ""),
		hosted("zai", "https://api.z.ai/api/paas/v4", "ZHIPU_API_KEY ZAI_API_KEY", chatAPI, ""),
		hosted("zai-coding-plan", "https://api.z.ai/api/coding/paas/v4", "ZHIPU_API_KEY ZAI_API_KEY", chatAPI, ""),
	}
}

// Hosted lists the services that need only a key.
func Hosted() (ids []string) {
	for _, p := range presets() {
		if p.keyVars != nil {
			ids = append(ids, p.id)
		}
	}
	return ids
}

// usualWindow is a guess for a hosted model that is newer than the catalogue. If the real window is smaller, the agent
// learns it from the server's refusal.
func usualWindow(served string) int {
	name := path.Base(served)
	for _, family := range []struct {
		prefix string
		window int
	}{
		{"claude-", 200_000},
		{"gpt-5", 272_000},
		{"gpt-4.1", 1_000_000},
		{"o3", 200_000},
		{"o4", 200_000},
		{"gemini-", 1_000_000},
	} {
		if strings.HasPrefix(name, family.prefix) {
			return family.window
		}
	}
	return 128_000
}

func (c *Catalog) preset(id string) preset {
	for _, p := range presets() {
		if p.id != id {
			continue
		}
		if id == "ollama" {
			p.baseURL = cmp.Or(ollamaHost(c.getenv("OLLAMA_HOST")), p.baseURL)
		}
		return p
	}
	return preset{}
}

// ollamaHost reads OLLAMA_HOST in the forms that Ollama accepts. It returns "" for
// another machine: a variable meant for another program must not send a session there.
func ollamaHost(value string) string {
	value = strings.Trim(value, " \t\r\n\"'")
	if value == "" {
		return ""
	}
	if !strings.Contains(value, "://") {
		address, path, _ := strings.Cut(value, "/")
		host, port, err := net.SplitHostPort(address)
		if err != nil {
			host, port = strings.Trim(address, "[]"), "11434"
		}
		value = "http://" + net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port) + "/" + path
	}
	u, err := url.Parse(value)
	if err != nil || !egress.OnHost(u.Hostname()) {
		return ""
	}
	return u.JoinPath("v1").String()
}

// KeyVars returns the environment variables that may hold a provider's key, sorted.
func KeyVars(cfg *config.Config) []string {
	names := strings.Fields(`AI_GATEWAY_API_KEY ANTHROPIC_AUTH_TOKEN AWS_BEARER_TOKEN_BEDROCK
		CLAUDE_CODE_OAUTH_TOKEN COHERE_API_KEY DASHSCOPE_API_KEY
		HF_TOKEN LITELLM_API_KEY LLAMA_API_KEY LMSTUDIO_API_KEY
		NVIDIA_API_KEY PERPLEXITY_API_KEY TOGETHER_AI_API_KEY VLLM_API_KEY`)
	for _, p := range presets() {
		names = append(names, p.keyVars...)
	}
	for _, p := range cfg.Providers {
		names = append(names, p.KeyVars...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
