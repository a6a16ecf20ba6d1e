package reconcile

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"cdc/pipeline/spec"
)

// Entry is one line of a history file. It holds counts, never keys or values.
type Entry struct {
	At       time.Time `json:"at"`
	Pipeline string    `json:"pipeline"`
	Scope    string    `json:"scope"`
	Equal    bool      `json:"equal"`
	// Repaired marks a repair, which is recorded before it begins.
	Repaired bool `json:"repaired,omitempty"`
	Counts
}

// Gate is the verdict on a history.
type Gate struct {
	Days   int  `json:"days"`
	Passed bool `json:"passed"`
	// Reasons say why it did not pass.
	Reasons []string `json:"reasons,omitempty"`
}

// placeKeys are the options that say which server, database or file a block means.
var placeKeys = []string{"hostname", "port", "database", "database-name", "path"}

var (
	// addressKey matches the options that do so in other connectors.
	addressKey = regexp.MustCompile(`(^|[.-])(hosts|servers|fenodes|url|uri|warehouse|endpoint|project|dataset|topic|pdb\.name)$|^schema$`)
	// credentials matches the parts of an address that may hold a secret.
	credentials = regexp.MustCompile(`[^/,]*@|[?;].*`)
)

func (r *run) scope() string {
	p := r.Pipeline
	text := fmt.Appendf(nil, "%q %q %q", p.Name, r.Where, r.Against)
	for _, block := range []spec.Block{p.Source, p.Sink} {
		for _, key := range placeKeys {
			text = fmt.Appendf(text, " %q", block.Options.String(key))
		}
		for _, o := range block.Options.Table() {
			if addressKey.MatchString(o.Key) && block.Options.Has(o.Key) {
				text = fmt.Appendf(text, " %s=%q", o.Key, credentials.ReplaceAllString(block.Options.String(o.Key), ""))
			}
		}
	}
	for _, t := range r.tables {
		text = fmt.Appendf(text, " %q %q", t.Table, t.Sources)
	}
	sum := sha256.Sum256(text)
	return fmt.Sprintf("%x", sum[:8])
}

// Entry returns the report's line for a history.
func (r *Report) Entry() Entry {
	return Entry{At: r.Started, Pipeline: r.Pipeline, Scope: r.Scope, Equal: r.Equal, Repaired: r.Repaired, Counts: r.Total()}
}

// Record appends an entry to a history file.
func Record(path string, e Entry) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(e), file.Close())
}

// ReadHistory reads a history file. One that does not exist is empty.
func ReadHistory(path string) ([]Entry, error) {
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var history []Entry
	for i, line := range bytes.Split(text, []byte("\n")) {
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		var e Entry
		if json.Unmarshal(line, &e) != nil || e.At.IsZero() || e.Scope == "" {
			return nil, problem("history", "give --record a file of its own, or remove the line", "%s:%d is not a record of a reconcile run", path, i+1)
		}
		history = append(history, e)
	}
	return history, nil
}

// CheckGate judges the last days of a history, in UTC, up to the run now. Each must have a clean
// run of its scope, and none a repair of the pipeline.
func CheckGate(history []Entry, now Entry, days int) *Gate {
	const day = 24 * time.Hour
	gate := &Gate{Days: days}
	first := now.At.Truncate(day).AddDate(0, 0, 1-days)
	clean := map[string]bool{}
	for _, e := range append(slices.Clone(history), now) {
		date := e.At.UTC().Format(time.DateOnly)
		switch {
		case e.At.Before(first) || e.Pipeline != now.Pipeline:
		case e.Repaired:
			gate.Reasons = appendNew(gate.Reasons, "a repair on "+date)
		case e.Scope == now.Scope && e.Equal:
			clean[date] = true
		}
	}
	var gaps []string
	for i := range days {
		if date := first.AddDate(0, 0, i).UTC().Format(time.DateOnly); !clean[date] {
			gaps = append(gaps, date)
		}
	}
	switch {
	case len(gaps) > 3:
		gate.Reasons = append(gate.Reasons, fmt.Sprintf("no clean run of this scope on %d days, the last being %s", len(gaps), gaps[len(gaps)-1]))
	case len(gaps) > 0:
		gate.Reasons = append(gate.Reasons, "no clean run of this scope on "+strings.Join(gaps, ", "))
	}
	if !now.Equal {
		gate.Reasons = append(gate.Reasons, "this run is not clean")
	}
	gate.Passed = len(gate.Reasons) == 0
	return gate
}
