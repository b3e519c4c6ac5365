package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"

	"github.com/batonrelay/baton/internal/config"
)

// secretInput is a secret from a file, a variable or the terminal, in that order.
// An argument would show in the list of processes and in the shell's history.
type secretInput struct {
	name           string
	file           string
	flag, variable string
	// confirm asks twice at a terminal, where a slip cannot be seen.
	confirm bool
}

func (in secretInput) read(ctx context.Context, prompts io.Writer) (string, error) {
	if in.file != "" {
		// Read as a configuration's secret is, so that one file serves both.
		text, err := config.Secret{Type: config.SecretFile, Value: in.file}.Reveal()
		if err != nil {
			// The path is left out, in case it is the secret itself.
			return "", fmt.Errorf("%s: %w", in.flag, errors.Unwrap(err))
		}
		return text, nil
	}
	if text, ok := os.LookupEnv(in.variable); ok {
		return text, nil
	}
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return "", fmt.Errorf("no %s: give %s, set %s or run this in a terminal", in.name, in.flag, in.variable)
	}
	text, err := askUnseen(ctx, prompts, "Enter the "+in.name)
	if err != nil || !in.confirm {
		return text, err
	}
	again, err := askUnseen(ctx, prompts, "Repeat the "+in.name)
	if err == nil && again != text {
		err = fmt.Errorf("the two %ss differ", in.name)
	}
	return text, err
}

// askUnseen reads a line with no echo. Ctrl-C ends ctx but not the read, so the
// read is left behind for the process's exit, and the echo is restored here.
func askUnseen(ctx context.Context, prompts io.Writer, prompt string) (string, error) {
	terminal := int(os.Stdin.Fd())
	state, err := term.GetState(terminal)
	if err != nil {
		return "", err
	}
	_, _ = fmt.Fprint(prompts, prompt, ": ")
	defer func() { _, _ = fmt.Fprintln(prompts) }()

	var line []byte
	done := make(chan error, 1)
	go func() {
		var err error
		line, err = term.ReadPassword(terminal)
		done <- err
	}()
	select {
	case err := <-done:
		return string(line), err
	case <-ctx.Done():
		return "", errors.Join(errors.New("interrupted"), term.Restore(terminal, state))
	}
}
