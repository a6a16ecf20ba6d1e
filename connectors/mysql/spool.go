package mysql

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"cdc/connectors/mysql/binlog"
	"cdc/pipeline/connect"
)

const (
	spoolMemory = 256 << 10
	spoolHeader = 6
)

// spool is a run of events.
type spool struct{ connect.Spool }

func (s *spool) add(e binlog.Event) error {
	s.Tail = append(binary.LittleEndian.AppendUint32(append(s.Tail, byte(e.Kind), e.Type), uint32(len(e.Body))), e.Body...)
	if err := s.Spill(spoolMemory); err != nil {
		return fmt.Errorf("cannot hold an undecided transaction in %s: %w", os.TempDir(), err)
	}
	return nil
}

func (s *spool) each(use func(binlog.Event) error) error {
	in := s.Reader()
	var header [spoolHeader]byte
	var body []byte
	for {
		if _, err := io.ReadFull(in, header[:]); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		size := int(binary.LittleEndian.Uint32(header[2:]))
		body = slices.Grow(body[:0], size)[:size]
		if _, err := io.ReadFull(in, body); err != nil {
			return err
		}
		if err := use(binlog.Event{Kind: binlog.Kind(header[0]), Type: header[1], Body: body}); err != nil {
			return err
		}
	}
}
