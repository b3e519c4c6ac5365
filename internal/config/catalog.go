package config

import (
	"maps"
	"slices"
)

// maxHints bounds the searches for a similar name, each of which reads the whole catalog.
const maxHints = 50

// catalog holds what other entries refer to by name.
type catalog[T any] struct {
	// entries is by name, then by type. The type is empty for signers and
	// relayers, and for a network whose type could not be read.
	entries map[string]map[string]listed[T]
	// partial is set when an entry or a whole file could not be read. A name
	// that is not found may be in there, so it is not a further problem.
	partial bool
}

type listed[T any] struct {
	item T
	at   place
}

// add lists an item, or reports that v is a duplicate.
func (c *catalog[T]) add(v value, name, typ string, item T) {
	if name == "" {
		c.partial = true
		return
	}
	if first, again := c.entries[name][typ]; again {
		v.failf("duplicate, first defined at %s", first.at.position())
		return
	}
	if c.entries == nil {
		c.entries = map[string]map[string]listed[T]{}
	}
	if c.entries[name] == nil {
		c.entries[name] = map[string]listed[T]{}
	}
	c.entries[name][typ] = listed[T]{item, v.at}
}

// objects returns the entries of a list that are objects, and reports the rest.
func (c *catalog[T]) objects(list value) []value {
	if list.given() && list.node.kind != kindList {
		c.partial = true
	}
	var objects []value
	for _, v := range list.items() {
		if v.is(kindObject, "an object") {
			objects = append(objects, v)
		} else {
			c.partial = true
		}
	}
	return objects
}

func (c *catalog[T]) types(name string) []string {
	return slices.Sorted(maps.Keys(c.entries[name]))
}

// find returns what ref names, or reports that there is no such noun.
func (c *catalog[T]) find(ref value, noun, name, typ string) (T, bool) {
	found, ok := c.entries[name][typ]
	_, untyped := c.entries[name][""]
	if !ok && !untyped && !c.partial && name != "" {
		hint := ""
		if len(ref.log.problems) < maxHints {
			hint = c.hint(name)
		}
		ref.failf("no %s is named %q%s", noun, name, hint)
	}
	return found.item, ok
}

func (c *catalog[T]) hint(name string) string {
	if types := c.types(name); len(types) > 0 {
		return "; the one of that name has type " + types[0]
	}
	if nearest, near := nearestOf(name, slices.Sorted(maps.Keys(c.entries))); near {
		return `; did you mean "` + nearest + `"?`
	}
	return ""
}
