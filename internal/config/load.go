package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
)

// Load reads and resolves the configuration at path. Its error lists every
// problem, one to a line. It contacts nothing, reveals no secret, and succeeds
// whether or not the keystores are there.
func Load(path string) (*Config, error) {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, fmt.Errorf("finding the folder of %s: %w", printable(path), err)
	}
	l := &loader{dir: dir}
	var cfg *Config
	if root, ok := l.open(path); ok {
		cfg = l.config(root)
	}
	if err := l.log.err(); err != nil {
		return nil, err
	}
	cfg.Warnings = inFileOrder(l.log.warnings)
	return cfg, nil
}

type loader struct {
	dir      string // the config file's folder, absolute
	log      findings
	networks catalog[*networkEntry]
	signers  catalog[Signer]
	relayers catalog[struct{}]

	notifications catalog[*Notification]
}

// open returns the object that a file holds.
func (l *loader) open(path string) (value, bool) {
	at := place{file: path}
	root, err := parseFile(path)
	if err != nil {
		if syntaxErr, ok := errors.AsType[*syntaxError](err); ok {
			at.line = syntaxErr.line
		}
		l.log.fail(at, err.Error())
		return value{}, false
	}
	at.line = root.line
	v := value{node: root, at: at, log: &l.log}
	return v, v.is(kindObject, `an object with keys such as "networks"`)
}

func (l *loader) config(root value) *Config {
	var networks, signers, relayers, apiKeys value
	root.fields(keys{
		"networks":      keep(&networks),
		"signers":       keep(&signers),
		"relayers":      keep(&relayers),
		"api_keys":      keep(&apiKeys),
		"notifications": l.readNotifications,
		"plugins":       ignored("plugins are"),
	})
	cfg := &Config{}
	cfg.Networks = l.readNetworks(l.networkValues(root, networks))
	cfg.Signers = l.readSigners(signers)
	cfg.Relayers = l.readRelayers(relayers)
	cfg.APIKeys = l.readAPIKeys(apiKeys)
	return cfg
}

// ignored accepts a key of OpenZeppelin Relayer that Baton works without.
func ignored(subject string) func(value) {
	return func(v value) {
		if !v.blank() {
			v.warnf("ignored: %s not supported yet", subject)
		}
	}
}

func (l *loader) path(v value) string {
	path := v.word(maxPathBytes)
	if path == "" {
		return ""
	}
	return l.resolve(path)
}

// resolve makes a path absolute, from the config file's folder. OpenZeppelin
// Relayer's files live in config/ and write paths from its parent, so there a
// leading "config/" is the folder itself. The rule never looks at the disk, so
// that a process with no keys mounted gets the same answer.
func (l *loader) resolve(path string) string {
	path = filepath.Clean(path)
	if filepath.IsAbs(path) {
		return path
	}
	first, rest, _ := strings.Cut(path, string(filepath.Separator))
	if first == "config" && filepath.Base(l.dir) == "config" {
		path = rest
	}
	return filepath.Join(l.dir, path)
}
