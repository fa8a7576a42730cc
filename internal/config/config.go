// Package config reads opencode's and ambit's config and agent files, in both dialects, into one typed value.
//
// Load finds the files and lays them over each other: the machine's, the signed policy, the user's, the project's,
// and those in variables. A project's files may always restrict. Whatever else they say needs the user's trust.
//
// This package changes no file. Package edit changes settings, package keys stores keys, and package fleet/signed
// finds and verifies the signed policy. The last is handed to Load as Options.FindPolicy. On a host that requires a
// signed policy nothing loads without it, so no caller can skip that policy by forgetting it.
package config

import (
	"fmt"
	"time"

	"ambit/internal/model"
	"ambit/internal/policy"
	"ambit/internal/policy/perimeter"
)

// Options say where and how to load.
type Options struct {
	Dir       string // the start folder: absolute, with no link in it
	Getenv    func(string) string
	Project   ProjectMode
	Ephemeral bool // --ephemeral
	// Unenrolled ignores the account's enrolment with a hub. It is for the demo, in which no model acts.
	Unenrolled bool
	// FindPolicy returns the signed policy for a data folder, and is signed.Find outside tests. With an error, it may
	// return a policy that is authentic but out of date.
	FindPolicy func(data string) (*Signed, error)
	// FetchPolicy, if set, is called when a signed policy is required and no valid one is at hand.
	FetchPolicy func() error

	noProject bool   // see LoadStorage
	detached  bool   // see ParsePolicy
	draft     []byte // see LoadDraft
	root      string // stands in for "/" above the machine's config, in tests
}

// A ProjectMode says what becomes of project files that need trust and lack it.
type ProjectMode uint8

// The modes.
const (
	RequireTrust     ProjectMode = iota // Load returns an *UntrustedError
	TrustOnce                           // --trust
	RestrictionsOnly                    // --no-project-config: trusted or not, only their restrictions apply
)

// Config is every layer, merged. A field with a key tag is read straight from
// the files; schema.go explains the tags.
type Config struct {
	Places Places
	// Layers are the top-level rules, lowest first, without the built-in defaults.
	Layers []policy.Layer
	// Ceilings can only make a verdict stricter, each by itself: the machine's rules, and `policies`.
	Ceilings []policy.Layer
	// Perimeter has the list of each file that sets one.
	Perimeter perimeter.Perimeter

	Model        string // "provider/model", perhaps with "#variant"
	SmallModel   string
	DefaultAgent string  // an enabled primary agent, or "" if there is none
	Share        string  // "manual", "auto" or "disabled"
	Shell        string  `key:"shell"`
	Sandbox      Sandbox `key:"sandbox" trust:"own"`
	Providers    map[string]Provider
	MCP          []MCPServer      // sorted by name
	Agents       map[string]Agent // the built-in ones too, but no disabled one
	Commands     []Command        // sorted by name
	// Instructions are the absolute paths of the files to add to the prompt, in order. Load does not read them.
	Instructions []Instruction
	Compaction   Compaction `key:"compaction"`
	ToolOutput   ToolOutput `key:"tool_output"`
	Redact       Redact     `key:"redact" trust:"own"`
	TLS          TLS        `key:"tls"`
	Storage      Storage    `key:"storage"`
	Audit        Audit      `key:"audit" trust:"own"`
	Discord      Discord    `key:"discord" trust:"own"`

	Signed *Signed    // the signed policy among the layers, if this host requires one
	Hub    *Enrolment // nil if the data folder is not enrolled

	Files    []string // every file that was loaded
	Included []string // every file that a {file:} named
	Notices  []Notice
	// InstructionsLeftOut are the notices about instructions that were not loaded. A session shows them too, because
	// the model lacks what it was meant to know.
	InstructionsLeftOut []Notice

	skillFolders   []Instruction
	providerLimits []providerLimit
	loginLimits    []providerLimit // set only for LoginAllowed
	mcpLimits      []policy.Layer
	modelLimits    []modelLimit
	routes         []route
	depthLimits    []depthLimit
}

// Sandbox says whether commands run inside the kernel's boundary.
type Sandbox string

// The settings.
const (
	SandboxAuto     Sandbox = "auto"
	SandboxRequired Sandbox = "required"
	SandboxOff      Sandbox = "off"
)

// Places are the folders that matter to a run. All are absolute, with no link in them.
type Places struct {
	Home       string
	Dir        string   // the start folder
	Root       string   // the git work tree, else Dir
	GitDirs    []string // the repository's git folder and, for a linked worktree, the common one; none outside git
	Data       string   // ambit's data folder
	UserFolder string   // ambit's own config folder
	UserConfig string   // ambit.json(c) in the user's config folder, which may not exist
	// ConfigPaths are the files and folders outside the project from which config is or would be read.
	ConfigPaths []string
	KeyFiles    []string // ambit's auth.json, then opencode's
	// KeyDatabase is opencode.db, in which opencode 2 keeps its keys.
	KeyDatabase string
	// Closed has patterns for files that the agent may never open: the account's other data folders, spare ones, and
	// opencode's keys and tokens.
	Closed []string
	// Bound is another data folder of this account. Its enrolment and signed policy apply to Data too.
	Bound string
	// EnrolmentUnknown says why an enrolment in the account's own home could not be looked for, or is nil.
	EnrolmentUnknown error

	// These are set when the data folder is opened.
	Output     string   // the folder for saved output, if it is not in Data
	Identities []string // the files of --identity
}

// An Instruction is a file of instructions for the model, such as AGENTS.md.
type Instruction struct {
	Path    string
	Project bool // found in or named by the project, so read rules decide whether it is used
}

// A Provider is a model server.
type Provider struct {
	Name        string
	Package     string // "npm" or "package"
	BaseURL     string
	Resource    string // Azure's
	ProjectURL  bool   // the project's config set its address
	APIKey      string
	KeyVars     []string // environment variables named by "env", or by {env:} in its key or headers
	Headers     map[string]string
	ByProject   Credentials   // those of the three above that the project's config set
	IdleTimeout time.Duration // 0: the default
	Models      map[string]Model
	Gateway     bool   // the hub's, which passes requests on
	CA          string // as in an Enrolment
}

// Credentials are what a Provider's requests may be authorised with.
type Credentials struct {
	APIKey  string
	KeyVars []string
	Headers []string // their names
}

// A Model is what the config says of one of a provider's models.
type Model struct {
	ID       string // the server's name for it, if that differs from its key
	Name     string
	Context  int
	Output   int
	Price    *model.Price // nil if unknown
	Tuning   model.Tuning
	Variants map[string]Variant
	Blind    bool // its modalities leave out images

	tier   tier // The highest-ranking tier among the files that list it.
	idTier tier // of the file that gave ID
}

// A Mode says how an agent may be used.
type Mode string

// The modes.
const (
	Primary  Mode = "primary"
	Subagent Mode = "subagent"
	Either   Mode = "all"
)

// An Agent is a prompt, a model and rules under one name.
type Agent struct {
	Name        string
	Description string
	Mode        Mode
	Model       string
	Prompt      string // the user's own; "" leaves ambit's in place
	Temperature *float64
	TopP        *float64
	Steps       int // 0: no limit
	Hidden      bool
	BuiltIn     bool           // build, plan, general or explore, even if the config changes it
	Layers      []policy.Layer // the rules that the config gives it, lowest first
	Ceilings    []policy.Layer // the machine's rules for it, which hold as Config.Ceilings do
	Source      policy.Source
}

// ToolOutput bounds what one tool call hands the model. Zero means the default.
type ToolOutput struct {
	MaxLines int `key:"max_lines"`
	MaxBytes int `key:"max_bytes"`
}

// A Notice is something that `policy check` reports but that stops no run, such as a setting that ambit ignores.
type Notice struct {
	Source  policy.Source
	Message string
}

// An Error is something in a file that cannot be read.
type Error struct {
	Source  policy.Source
	Message string
}

func (e *Error) Error() string { return e.Source.String() + ": " + e.Message }

func errorAt(file string, line int, format string, args ...any) error {
	return &Error{policy.Source{File: file, Line: line}, fmt.Sprintf(format, args...)}
}
