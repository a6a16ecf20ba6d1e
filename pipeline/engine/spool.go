package engine

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"cdc/pipeline/change"
	"cdc/pipeline/checkpoint"
	"cdc/pipeline/connect"
)

// spoolMemory is the bytes a spool holds before it uses a file.
const spoolMemory = 1 << 20

// spool holds row events of one table, in order, in bounded memory.
type spool struct{ connect.Spool }

// Each event is a header and then the values of its rows.
const spoolHeader = 4 + 1 + 1 + 8 + 8

func (s *spool) add(e *change.Event, before, after change.Row) error {
	start := len(s.Tail)
	s.Tail = append(s.Tail, 0, 0, 0, 0, byte(e.Op), pick[byte](e.HasBefore, 1, 0))
	s.Tail = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(s.Tail, e.Tx), uint64(e.Time))
	s.Tail = checkpoint.AppendKey(checkpoint.AppendKey(s.Tail, before), after)
	binary.LittleEndian.PutUint32(s.Tail[start:], uint32(len(s.Tail)-start-spoolHeader))
	if err := s.Spill(spoolMemory); err != nil {
		return fmt.Errorf("holding changes to %s in a temporary file (TMPDIR says where): %w", e.Table.ID, err)
	}
	return nil
}

// each calls f with every event. Its rows last until f returns.
func (s *spool) each(def *change.Table, f func(e *change.Event, before, after change.Row) error) error {
	in := s.Reader()
	var header [spoolHeader]byte
	var body bytes.Buffer
	var b change.Batch
	for {
		if _, err := io.ReadFull(in, header[:]); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		body.Reset()
		if _, err := io.CopyN(&body, in, int64(binary.LittleEndian.Uint32(header[:]))); err != nil {
			return err
		}
		b.Reset()
		b.Add(change.Event{
			Op: change.Op(header[4]), HasBefore: header[5] == 1, Table: def,
			Tx: binary.LittleEndian.Uint64(header[6:]), Time: int64(binary.LittleEndian.Uint64(header[14:])),
		})
		for rest := body.Bytes(); len(rest) > 0; {
			var v change.Value
			v, rest = change.ReadExact(rest)
			b.Append(v)
		}
		before, after := b.Rows(&b.Events[0])
		if err := f(&b.Events[0], before, after); err != nil {
			return err
		}
	}
}
