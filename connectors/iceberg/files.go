package iceberg

import (
	"cmp"
	"context"
	"maps"
	"os"
	"slices"

	"github.com/apache/iceberg-go"

	"cdc/connectors/lake"
	"cdc/pipeline/change"
)

const (
	maxFileRows = 1 << 30
	// A few busy files are encoded as their rows come. Rows of the others wait, in memory and then in the spool.
	maxEncoding = 4
	busyRows    = 1000
	idleTurns   = 4
	maxWaiting  = 16 << 20
	maxEncoded  = 160 << 20
)

// shape is rows of certain columns on their way into one table.
type shape struct {
	stage   *stage
	content iceberg.ManifestEntryContent
	fields  []lake.Field
	checker *lake.Checker
	parts   *partitioner
	buckets map[*partition]*bucket
	// files are all that it has begun.
	files []*file
}

func (st *stage) newShape(content iceberg.ManifestEntryContent, spec iceberg.PartitionSpec, fields []lake.Field) (sh *shape, err error) {
	sh = &shape{stage: st, content: content, fields: fields, buckets: map[*partition]*bucket{}}
	if sh.checker, err = lake.NewChecker(fields); err != nil {
		return nil, err
	}
	sh.parts, err = newPartitioner(st.base.id, st.schema, spec, fields)
	return sh, err
}

// bucket is the file that a shape's rows of one partition are going to.
type bucket struct {
	shape   *shape
	part    *partition
	file    *file
	writer  *lake.Writer
	batch   []change.Row
	waiting []byte
	spooled []section
	raw     int64
	turn    int
}

// section is a part of a scratch file.
type section struct{ start, size int64 }

func (s section) read(from *os.File, into []byte) ([]byte, error) {
	into = slices.Grow(into[:0], int(s.size))[:s.size]
	_, err := from.ReadAt(into, s.start)
	return into, err
}

func appendExact(dst []byte, row change.Row) []byte {
	for i := range row.Len() {
		dst = change.AppendExact(dst, row.At(i))
	}
	return dst
}

// loader writes the files of any number of tables and partitions in bounded memory.
type loader struct {
	ctx      context.Context //nolint:containedctx // uploads outlive the call that begins them
	encoding []*bucket
	holding  []*bucket
	waiting  int
	spool    *os.File
	spooled  int64
	// turn counts the calls of the owner, to tell which files have gone quiet.
	turn int
}

// put adds rows, and tells placed where each run of them starts.
func (l *loader) put(sh *shape, rows []change.Row, placed func(rows []change.Row, first place)) error {
	if len(rows) == 0 {
		return nil
	}
	var touched []*bucket
	for i, row := range rows {
		part, err := sh.parts.of(row)
		if err != nil {
			return cmp.Or(sh.checker.Check(rows[i:i+1]), err)
		}
		b := sh.buckets[part]
		if b == nil {
			b = &bucket{shape: sh, part: part}
			sh.buckets[part] = b
		}
		if len(b.batch) == 0 {
			touched = append(touched, b)
		}
		if len(sh.parts.sources) == 0 {
			b.batch = rows
			break
		}
		b.batch = append(b.batch, row)
	}
	for _, b := range touched {
		batch := b.batch
		b.batch = nil
		if err := l.write(b, batch, placed); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) write(b *bucket, rows []change.Row, placed func([]change.Row, place)) error {
	st := b.shape.stage
	if b.file == nil {
		b.file = st.newFile(b.shape.content, b.part)
		b.shape.files = append(b.shape.files, b.file)
	}
	b.turn = l.turn
	var err error
	if b.writer == nil && len(rows) >= busyRows {
		err = l.promote(b)
	}
	if err == nil && b.writer != nil {
		err = l.encode(b, rows)
	} else if err == nil {
		err = l.hold(b, rows)
	}
	if err != nil {
		return err
	}
	if placed != nil {
		placed(rows, placeOf(b.file, uint32(b.file.rows)))
	}
	b.file.rows += int64(len(rows))
	if b.writer != nil {
		b.raw = b.writer.Size()
	}
	if b.raw >= st.fileSize() || b.file.rows >= maxFileRows {
		return l.end(b)
	}
	return nil
}

// promote starts encoding a bucket's file, if there is room or another has gone quiet.
func (l *loader) promote(b *bucket) error {
	l.encoding = slices.DeleteFunc(l.encoding, func(b *bucket) bool { return b.writer == nil })
	if len(l.encoding) >= maxEncoding {
		i := slices.IndexFunc(l.encoding, func(b *bucket) bool { return l.turn-b.turn >= idleTurns })
		if i < 0 {
			return nil
		}
		if err := l.end(l.encoding[i]); err != nil {
			return err
		}
		l.encoding = slices.Delete(l.encoding, i, i+1)
	}
	l.encoding = append(l.encoding, b)
	return l.begin(b)
}

func (l *loader) encode(b *bucket, rows []change.Row) error {
	if err := b.writer.Write(rows); err != nil {
		return err
	}
	held := 0
	for _, other := range l.encoding {
		if other.writer != nil {
			held += other.writer.Buffered()
		}
	}
	if held > maxEncoded && b.writer.Buffered() > maxEncoded/maxEncoding {
		return b.writer.Flush()
	}
	return nil
}

func (l *loader) hold(b *bucket, rows []change.Row) error {
	if err := b.shape.checker.Check(rows); err != nil {
		return err
	}
	before := len(b.waiting)
	if before == 0 {
		l.holding = append(l.holding, b)
	}
	for _, row := range rows {
		b.waiting = appendExact(b.waiting, row)
	}
	added := len(b.waiting) - before
	b.raw += int64(added)
	if l.waiting += added; l.waiting < maxWaiting {
		return nil
	}
	return l.spill()
}

func (l *loader) spill() (err error) {
	if l.spool == nil {
		if l.spool, err = scratchFile(); err != nil {
			return err
		}
	}
	for _, b := range l.holding {
		n, err := l.spool.Write(b.waiting)
		if err != nil {
			return err
		}
		b.spooled, b.waiting = append(b.spooled, section{l.spooled, int64(n)}), nil
		l.spooled += int64(n)
	}
	l.holding, l.waiting = nil, 0
	return nil
}

// begin opens a bucket's file and writes the rows that were waiting.
func (l *loader) begin(b *bucket) (err error) {
	if b.writer, err = b.shape.stage.create(l.ctx, b.file, b.shape.fields); err != nil {
		return err
	}
	var data []byte
	for _, s := range b.spooled {
		if data, err = s.read(l.spool, data); err != nil {
			return err
		}
		if err := b.replay(data); err != nil {
			return err
		}
	}
	err = b.replay(b.waiting)
	b.spooled, b.waiting = nil, nil
	return err
}

func (b *bucket) replay(data []byte) error {
	out := rowWriter{write: b.writer.Write}
	for len(data) > 0 && out.err == nil {
		for range b.shape.fields {
			var v change.Value
			v, data = change.ReadExact(data)
			out.Append(v)
		}
		out.endRow()
	}
	return out.flush()
}

// rowWriter gathers rows that are built cell by cell into batches.
type rowWriter struct {
	change.Buffer
	rows  []change.Row
	start int
	write func([]change.Row) error
	err   error
}

func (w *rowWriter) endRow() {
	w.rows, w.start = append(w.rows, w.Row(w.start, w.Cells()-w.start)), w.Cells()
	if len(w.rows) >= 4*busyRows || w.Size() >= 4<<20 {
		w.err = w.flush()
	}
}

func (w *rowWriter) flush() error {
	if w.err == nil && len(w.rows) > 0 {
		w.err = w.write(w.rows)
	}
	w.Reset()
	w.rows, w.start = w.rows[:0], 0
	return w.err
}

// end completes a bucket's file. It touches nothing that other tables' buckets share.
func (l *loader) end(b *bucket) error {
	if b.file == nil {
		return nil
	}
	if b.writer == nil {
		if err := l.begin(b); err != nil {
			b.abort()
			return err
		}
	}
	writer, f := b.writer, b.file
	b.writer, b.file, b.raw = nil, nil, 0
	return b.shape.stage.close(f, writer, b.shape.fields)
}

func (b *bucket) abort() {
	if b.writer != nil {
		b.writer.Abort()
		b.writer = nil
	}
}

// finish completes a shape's files.
func (l *loader) finish(sh *shape) error {
	for b := range maps.Values(sh.buckets) {
		if err := l.end(b); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) close() {
	for _, b := range l.encoding {
		b.abort()
	}
	if l.spool != nil {
		l.spool.Close()
	}
}
