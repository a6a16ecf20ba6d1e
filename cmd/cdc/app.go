package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/viper"
	"golang.org/x/term"

	"cdc/connectors"
	"cdc/lint"
	"cdc/pipeline/connect"
	"cdc/pipeline/spec"
)

// app is what every command shares. Results go to out, and all else to err.
type app struct {
	in, out, err *os.File
	settings     *viper.Viper
	registry     connect.Registry
	// files are the pipeline files read so far, whose secrets are kept out of the output.
	files   []*spec.File
	filesMu sync.RWMutex
	// started says that the command line was understood.
	started bool
	sandbox sandboxOptions
}

func newApp(in, out, err *os.File) *app {
	return &app{in: in, out: out, err: err, settings: viper.New(), registry: connectors.Registry()}
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" }

// interactive reports whether a person is there, for a prompt or a full-screen view.
func (a *app) interactive() bool { return isTerminal(a.in) && isTerminal(a.out) && isTerminal(a.err) }

// color reports whether to use colour on a stream.
func (a *app) color(stream *os.File) bool {
	when := a.settings.GetString("color")
	return when == "always" || when == "auto" && isTerminal(stream) && os.Getenv("NO_COLOR") == ""
}

// sayf prints a line of progress or advice, with secrets masked.
func (a *app) sayf(format string, args ...any) {
	if a.logsJSON() {
		a.logger(a.err).Info(fmt.Sprintf(format, args...))
		return
	}
	_, _ = fmt.Fprintln(a.err, a.redact(fmt.Sprintf(format, args...)))
}

func (a *app) redact(text string) string {
	a.filesMu.RLock()
	defer a.filesMu.RUnlock()
	for _, f := range a.files {
		text = f.Redact(text)
	}
	return text
}

// confirm asks before something that cannot be undone. It returns an error unless the answer is yes.
func (a *app) confirm(ctx context.Context, question string) error {
	if a.settings.GetBool("yes") {
		return nil
	}
	if !a.interactive() {
		return errors.New(question + "\nhelp: there is no terminal to ask on; pass --yes to go ahead")
	}
	answer, err := a.ask(ctx, question+" [y/N] ")
	if err == nil && answer != "y" && answer != "yes" {
		return errNotConfirmed
	}
	return err
}

var errNotConfirmed = errors.New("not confirmed; nothing was changed")

// ask reads a line from the terminal, in lower case.
func (a *app) ask(ctx context.Context, prompt string) (string, error) {
	_, _ = fmt.Fprint(a.err, lint.Printable(prompt))
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.in).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case answer := <-answers:
		return answer, nil
	}
}

// oneOf checks the value of a flag that takes one of a few words.
func oneOf(flag, value string, choices ...string) error {
	if !slices.Contains(choices, value) {
		return usagef("--%s must be %s", flag, spec.Either(choices))
	}
	return nil
}

// counted gives "1 file" or "2 files".
func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// readPipeline reads a file, or standard input for "-", as far as needed to tell that it is too large.
func (a *app) readPipeline(path string) ([]byte, error) {
	in := a.in
	if path != "-" {
		var err error
		if in, err = os.Open(path); err != nil {
			return nil, explainPath(err)
		}
		defer in.Close()
	}
	content, err := io.ReadAll(io.LimitReader(in, spec.MaxSize+1))
	return content, explainPath(err)
}

// load reads a pipeline file in order to run it. If the file has errors, it prints them and returns errReported.
func (a *app) load(path string) (*spec.File, error) {
	content, err := a.readPipeline(path)
	if err != nil {
		return nil, err
	}
	return a.loadText(path, content)
}

// loadText is load for a pipeline that is not in a file.
func (a *app) loadText(name string, content []byte) (*spec.File, error) {
	f := a.check(name, content)
	if !f.Failed() {
		return f, nil
	}
	return nil, a.refuse(f)
}

// check reads a pipeline and applies the offline rules. Its secrets are masked from then on.
func (a *app) check(name string, content []byte) *spec.File {
	f := lint.New(a.registry, lint.Config{Ignore: a.ignoredRules()}).Check(name, content)
	a.sandbox.excuse(f)
	a.filesMu.Lock()
	defer a.filesMu.Unlock()
	a.files = append(a.files, f)
	return f
}

// advise logs the warnings about a file that is going to run, and its options that have no effect.
func advise(log *slog.Logger, f *spec.File) {
	for _, x := range f.Findings {
		say := log.Warn
		if x.Severity == spec.Note {
			say = log.Info
		}
		if x.Severity == spec.Warning || x.Rule == lint.RuleNoEffect {
			line, column := f.Position(x.Span.Start)
			say(x.Message, "at", fmt.Sprintf("%s:%d:%d", f.Name, line, column), "rule", x.Rule, "help", x.Help)
		}
	}
}

// refuse prints the errors that keep a file from running.
func (a *app) refuse(f *spec.File) error {
	if a.logsJSON() {
		return f.Err()
	}
	return errors.Join(errReported, lint.WriteText(a.err, []*spec.File{onlyErrors(f)}, a.color(a.err)))
}

func onlyErrors(f *spec.File) *spec.File {
	f.Findings = slices.DeleteFunc(f.Findings, func(x spec.Finding) bool { return x.Severity != spec.Error })
	return f
}
