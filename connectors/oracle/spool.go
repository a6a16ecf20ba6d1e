package oracle

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"

	"cdc/pipeline/connect"
)

const (
	spoolMemory = 256 << 10
	rowIDSize   = 18
	// A record is its operation, a flag, its table, the size of its SQL, its ROWID, the SQL, and that size again.
	headerSize  = 1 + 1 + 4 + 4 + rowIDSize
	trailerSize = 4
	// opUndone replaces the operation of a record that was taken back.
	opUndone = 0
)

// record is a statement from LogMiner.
type record struct {
	op byte
	// invalid says that LogMiner could not match it with the dictionary.
	invalid bool
	table   int
	rowID   [rowIDSize]byte
	sql     []byte
}

// spool is a stack of records.
type spool struct{ connect.Spool }

func (s *spool) add(r record) error {
	var flag byte
	if r.invalid {
		flag = 1
	}
	number := binary.LittleEndian.AppendUint32
	s.Tail = number(number(append(s.Tail, r.op, flag), uint32(r.table)), uint32(len(r.sql)))
	s.Tail = number(append(append(s.Tail, r.rowID[:]...), r.sql...), uint32(len(r.sql)))
	if err := s.Spill(spoolMemory); err != nil {
		return fmt.Errorf("cannot hold an open transaction in %s: %w", os.TempDir(), err)
	}
	return nil
}

func readHeader(h []byte) (r record, size int) {
	r = record{op: h[0], invalid: h[1] == 1, table: int(binary.LittleEndian.Uint32(h[2:])), rowID: [rowIDSize]byte(h[10:])}
	return r, int(binary.LittleEndian.Uint32(h[6:]))
}

// before returns the record that ends at an offset, without its SQL, and where it starts.
func (s *spool) before(end int64) (record, int64, error) {
	var h [headerSize]byte
	if err := s.Get(h[:trailerSize], end-trailerSize); err != nil {
		return record{}, 0, err
	}
	start := end - trailerSize - int64(binary.LittleEndian.Uint32(h[:])) - headerSize
	err := s.Get(h[:], start)
	r, _ := readHeader(h[:])
	return r, start, err
}

// remove takes back a record. If it is the last, those before it that were taken back go too.
func (s *spool) remove(start, end int64) error {
	if end != s.Size() {
		return s.Set(start, opUndone)
	}
	for start > 0 {
		r, earlier, err := s.before(start)
		if err != nil {
			return err
		} else if r.op != opUndone {
			break
		}
		start = earlier
	}
	s.Truncate(start)
	return nil
}

// each calls use with the records that stand, oldest first.
func (s *spool) each(use func(*record) error) error {
	in := s.Reader()
	var header [headerSize]byte
	var body []byte
	var r record
	var size int
	for at := int64(0); at < s.Size(); at += int64(headerSize + len(body)) {
		if _, err := io.ReadFull(in, header[:]); err != nil {
			return err
		}
		r, size = readHeader(header[:])
		body = slices.Grow(body[:0], size+trailerSize)[:size+trailerSize]
		if _, err := io.ReadFull(in, body); err != nil {
			return err
		}
		if r.sql = body[:size]; r.op != opUndone {
			if err := use(&r); err != nil {
				return err
			}
		}
	}
	return nil
}
