package connect

import (
	"bufio"
	"bytes"
	"io"
	"os"
)

// Spool holds records that cannot be passed on yet. Its older part is in a file without a name.
type Spool struct {
	// Tail is the part in memory. A caller appends a whole record to it, and then calls Spill.
	Tail    []byte
	file    *os.File
	spilled int64
}

// Size returns the bytes held.
func (s *Spool) Size() int64 { return s.spilled + int64(len(s.Tail)) }

// Spill moves Tail to the file if it has reached a size.
func (s *Spool) Spill(size int) (err error) {
	if len(s.Tail) < size {
		return nil
	}
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "cdc-spool-"); err != nil {
			return err
		}
		_ = os.Remove(s.file.Name()) // where an open file cannot be removed, Close does it
	}
	_, err = s.file.WriteAt(s.Tail, s.spilled)
	s.spilled, s.Tail = s.Size(), s.Tail[:0]
	return err
}

// Truncate drops the bytes from size on.
func (s *Spool) Truncate(size int64) {
	s.spilled = min(s.spilled, size)
	s.Tail = s.Tail[:size-s.spilled]
}

// Get fills p from within one record, which is all in the file or all in memory.
func (s *Spool) Get(p []byte, at int64) error {
	if at >= s.spilled {
		copy(p, s.Tail[at-s.spilled:])
		return nil
	}
	_, err := s.file.ReadAt(p, at)
	return err
}

// Set overwrites one byte.
func (s *Spool) Set(at int64, b byte) error {
	if at >= s.spilled {
		s.Tail[at-s.spilled] = b
		return nil
	}
	_, err := s.file.WriteAt([]byte{b}, at)
	return err
}

// Reader reads all that is held, from the start.
func (s *Spool) Reader() io.Reader {
	tail := bytes.NewReader(s.Tail)
	if s.file == nil {
		return tail
	}
	return bufio.NewReaderSize(io.MultiReader(io.NewSectionReader(s.file, 0, s.spilled), tail), 256<<10)
}

// Close empties the spool, which may be used again.
func (s *Spool) Close() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
		s.Tail = nil
	}
	*s = Spool{Tail: s.Tail[:0]}
}
