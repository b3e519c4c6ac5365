package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// maxProblems bounds the report on a file that is no configuration at all.
const maxProblems = 1000

// place is what a message is about.
type place struct {
	file  string
	line  int    // zero for the whole file
	owner string // such as `network "base"`
	key   string // dotted, below the owner
}

func (p place) position() string {
	if p.line == 0 {
		return p.file
	}
	return fmt.Sprintf("%s:%d", p.file, p.line)
}

type finding struct {
	place
	text string
}

func (f finding) String() string {
	parts := []string{f.position(), f.owner, f.key, f.text}
	return printable(strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), ": "))
}

// findings collects problems and warnings, so that one run reports them all.
type findings struct {
	problems []finding
	warnings []finding
}

func (f *findings) full() bool { return len(f.problems) >= maxProblems }

func (f *findings) fail(at place, text string) {
	if !f.full() {
		f.problems = append(f.problems, finding{at, text})
	}
}

// err returns the problems, one to a line, or nil.
func (f *findings) err() error {
	if len(f.problems) == 0 {
		return nil
	}
	lines := inFileOrder(f.problems)
	if f.full() {
		lines = append(lines, fmt.Sprintf("stopped after %d problems", maxProblems))
	}
	return errors.New(strings.Join(lines, "\n"))
}

func inFileOrder(list []finding) []string {
	slices.SortStableFunc(list, func(a, b finding) int {
		return cmp.Or(cmp.Compare(a.file, b.file), cmp.Compare(a.line, b.line))
	})
	var lines []string
	for _, f := range list {
		lines = append(lines, f.String())
	}
	return lines
}
