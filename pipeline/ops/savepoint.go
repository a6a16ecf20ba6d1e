package ops

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"cdc/pipeline/change"
	"cdc/pipeline/checkpoint"
)

// savepointFormat is the version of the file. The records in it carry the checkpoint's own.
const savepointFormat = 1

// Savepoint is the source's side of a checkpoint: where the log stood, the schemas there and the
// reads left to do. What the sink looks like is always taken from the sink.
type Savepoint struct {
	Format   int                        `json:"cdcSavepoint"`
	Pipeline string                     `json:"pipeline"`
	TakenAt  time.Time                  `json:"takenAt"`
	Position change.Position            `json:"position"`
	Records  map[string]json.RawMessage `json:"records"`
}

// Savepoint takes a savepoint of the pipeline's last commit.
func (o *Operator) Savepoint(ctx context.Context) (*Savepoint, error) {
	records, err := o.sink.Records(ctx, o.name, "")
	if err != nil {
		return nil, fmt.Errorf("reading the checkpoint: %w", err)
	}
	state, err := checkpoint.Decode(records)
	if err != nil {
		return nil, err
	}
	if state.Head.Position == "" {
		return nil, o.neverStarted()
	}
	s := &Savepoint{
		Format: savepointFormat, Pipeline: o.name, TakenAt: time.Now().UTC(),
		Position: state.Head.Position, Records: map[string]json.RawMessage{},
	}
	for key, value := range records {
		switch key[:strings.IndexByte(key, '/')+1] {
		case checkpoint.SchemaPrefix, checkpoint.ProgressPrefix, checkpoint.QueuePrefix:
			s.Records[key] = value
		}
	}
	s.Records[checkpoint.HeadKey], s.Records[checkpoint.SourceKey] = records[checkpoint.HeadKey], records[checkpoint.SourceKey]
	return s, nil
}

// Write stores the savepoint, whole or not at all, in a file that only its owner can read: it may hold keys of rows.
func (s *Savepoint) Write(path string) error {
	text, err := json.MarshalIndent(s, "", " ")
	if err != nil {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(path), ".savepoint-*")
	if err != nil {
		return &fs.PathError{Op: "cannot write", Path: path, Err: errors.Unwrap(err)}
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(append(text, '\n'))
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}

// ReadSavepoint reads a file that Write made.
func ReadSavepoint(path string) (*checkpoint.State, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the savepoint: %w", err)
	}
	var s Savepoint
	err = json.Unmarshal(text, &s)
	if s.Format > savepointFormat {
		return nil, fmt.Errorf("%s has savepoint format %d, and this cdc reads up to format %d\nhelp: upgrade cdc", path, s.Format, savepointFormat)
	}
	damaged := fmt.Errorf("%s is not a savepoint, or is damaged\nhelp: name a file that cdc savepoint wrote", path)
	if err != nil || s.Format < 1 {
		return nil, damaged
	}
	records := make(map[string][]byte, len(s.Records))
	for key, value := range s.Records {
		records[key] = value
	}
	state, err := checkpoint.Decode(records)
	if err != nil {
		message, _, _ := strings.Cut(err.Error(), "\n")
		return nil, fmt.Errorf("%s: %s", path, message)
	}
	if s.Position == "" || state.Head.Position != s.Position {
		return nil, damaged
	}
	return state, nil
}
