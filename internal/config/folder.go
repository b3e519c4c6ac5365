package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// defaultNetworksFolder is where OpenZeppelin Relayer looks.
const defaultNetworksFolder = "config/networks"

// networkValues returns the networks as written, from the list or from the folder.
func (l *loader) networkValues(root, networks value) []value {
	switch {
	case !networks.given():
		return l.folder(root.under("networks"), l.resolve(defaultNetworksFolder), "missing, and the default folder")
	case networks.node.kind == kindScalar:
		if dir := l.path(networks); dir != "" {
			return l.folder(networks, dir, "the folder")
		}
	case networks.is(kindList, "a list or the path of a folder"):
		return l.networks.objects(networks)
	}
	l.networks.partial = true
	return nil
}

func (l *loader) folder(v value, dir, subject string) []value {
	files, err := networkFiles(dir)
	if err != nil {
		v.failf("%s %s cannot be read: %v", subject, dir, withoutPath(err))
	} else if len(files) == 0 {
		v.failf("%s %s has no .json, .yaml or .yml file", subject, dir)
	}
	l.networks.partial = len(files) == 0
	var values []value
	for _, file := range files {
		var list value
		if root, ok := l.open(file); ok {
			root.fields(keys{"networks": keep(&list)}, "networks")
		}
		if !list.given() {
			l.networks.partial = true
		}
		values = append(values, l.networks.objects(list)...)
	}
	return values
}

// networkFiles skips hidden files, which editors, macOS and Kubernetes leave beside the real ones.
func networkFiles(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var files []string
	for _, e := range entries {
		ext := strings.ToLower(filepath.Ext(e.Name()))
		if !e.IsDir() && !strings.HasPrefix(e.Name(), ".") && slices.Contains([]string{".json", ".yaml", ".yml"}, ext) {
			files = append(files, filepath.Join(dir, e.Name()))
		}
	}
	return files, nil
}
