package lake

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"cdc/pipeline/change"
)

const (
	defaultRowGroup = 64 << 20
	pageSize        = 256 << 10
)

var codecs = map[string]compress.Compression{
	"": compress.Codecs.Zstd, "zstd": compress.Codecs.Zstd, "snappy": compress.Codecs.Snappy, "gzip": compress.Codecs.Gzip,
	"none": compress.Codecs.Uncompressed, "uncompressed": compress.Codecs.Uncompressed,
}

// WriterOptions tune a file. The zero value is good.
type WriterOptions struct {
	// Codec is zstd, which is the default, snappy, gzip or none.
	Codec string
	// RowGroupBytes is the size, before compression, past which a row group ends. It bounds the writer's memory.
	RowGroupBytes int
}

// Summary describes a finished file.
type Summary struct {
	Rows, Size int64
	// Offsets are where the row groups start.
	Offsets []int64
	// Columns has an entry for each scalar field, depth first.
	Columns []ColumnStats
}

// ColumnStats describe one scalar field of a file.
type ColumnStats struct {
	ID                        int
	Size, Values, Nulls, NaNs int64
	// Lower and Upper bound the values other than NaN, or are nil. Numbers and times are
	// little-endian as stored, and decimals big-endian in as few bytes as hold them.
	Lower, Upper []byte
}

// Writer writes a Parquet file. Field i takes column i of each row.
type Writer struct {
	checker *Checker
	options WriterOptions
	out     counter
	upload  Upload
	file    *file.Writer
	group   file.BufferedRowGroupWriter
	rows    int64
	// buffered is the size of the open row group before compression.
	buffered int
	stats    []ColumnStats

	bools   []bool
	ints    []int32
	floats  []float32
	doubles []float64
	stamps  []parquet.Int96
	fixed   []parquet.FixedLenByteArray
}

// counter also hides a Close method, which the library would call.
type counter struct {
	to   io.Writer
	size int64
}

func (c *counter) Write(p []byte) (int, error) {
	c.size += int64(len(p))
	return c.to.Write(p)
}

// NewWriter returns a writer to w, which it does not close.
func NewWriter(w io.Writer, fields []Field, options WriterOptions) (*Writer, error) {
	options.Codec = strings.ToLower(options.Codec)
	if _, ok := codecs[options.Codec]; !ok {
		return nil, fmt.Errorf("the compression must be zstd, snappy, gzip or none, not %q", options.Codec)
	}
	checker, err := NewChecker(fields)
	if err != nil {
		return nil, err
	}
	return &Writer{checker: checker, options: options, out: counter{to: w}, stats: make([]ColumnStats, len(checker.leaves))}, nil
}

// CreateParquet returns a writer whose file appears when it is closed.
func (s *Storage) CreateParquet(ctx context.Context, url string, fields []Field, options WriterOptions) (*Writer, error) {
	w, err := NewWriter(nil, fields, options)
	if err != nil {
		return nil, err
	}
	if w.upload, err = s.Create(ctx, url); err != nil {
		return nil, err
	}
	w.out.to = w.upload
	return w, nil
}

// Write adds all of the rows or, with a *connect.Rejected, none. Any other error ends the file.
func (w *Writer) Write(rows []change.Row) (err error) {
	if err := w.checker.shred(rows); err != nil || len(rows) == 0 {
		return err
	}
	if err := w.start(); err != nil {
		return err
	}
	if w.group == nil {
		if w.group, err = w.file.AppendBufferedRowGroupChecked(); err != nil {
			return err
		}
	}
	for i, l := range w.checker.leaves {
		column, err := w.group.Column(i)
		if err != nil {
			return err
		}
		if err := w.writeColumn(column, l); err != nil {
			return err
		}
		w.buffered += l.size + 4*len(l.arrays) + 8*len(l.numbers)
		w.stats[i].NaNs += l.nans
		w.stats[i].Nulls += int64(len(l.defs) - len(l.arrays) - len(l.numbers))
	}
	if w.rows += int64(len(rows)); w.buffered >= cmp.Or(w.options.RowGroupBytes, defaultRowGroup) {
		return w.Flush()
	}
	return nil
}

// start writes the head of the file, unless that is done.
func (w *Writer) start() (err error) {
	if w.file != nil {
		return nil
	}
	// The library's dictionaries allocate for each value, and save little once pages are compressed.
	w.file, err = file.NewParquetWriterWithError(&w.out, w.checker.root, file.WithWriterProps(parquet.NewWriterProperties(
		parquet.WithCompression(codecs[w.options.Codec]), parquet.WithCompressionLevel(1), parquet.WithDictionaryDefault(false),
		parquet.WithDataPageSize(pageSize), parquet.WithRootRepetition(parquet.Repetitions.Required))))
	return err
}

func converted[From, To any](dst *[]To, src []From, convert func(From) To) []To {
	*dst = slices.Grow((*dst)[:0], len(src))[:len(src)]
	for i, v := range src {
		(*dst)[i] = convert(v)
	}
	return *dst
}

func float(bits int64) float64 { return math.Float64frombits(uint64(bits)) }

func (w *Writer) writeColumn(column file.ColumnChunkWriter, l *leaf) (err error) {
	defs, reps := l.defs, l.reps
	if column.Descr().MaxDefinitionLevel() == 0 {
		defs = nil
	}
	if column.Descr().MaxRepetitionLevel() == 0 {
		reps = nil
	}
	switch c := column.(type) {
	case *file.BooleanColumnChunkWriter:
		_, err = c.WriteBatch(converted(&w.bools, l.numbers, func(n int64) bool { return n != 0 }), defs, reps)
	case *file.Int32ColumnChunkWriter:
		_, err = c.WriteBatch(converted(&w.ints, l.numbers, func(n int64) int32 { return int32(n) }), defs, reps)
	case *file.Int64ColumnChunkWriter:
		_, err = c.WriteBatch(l.numbers, defs, reps)
	case *file.Float32ColumnChunkWriter:
		_, err = c.WriteBatch(converted(&w.floats, l.numbers, func(n int64) float32 { return float32(float(n)) }), defs, reps)
	case *file.Float64ColumnChunkWriter:
		_, err = c.WriteBatch(converted(&w.doubles, l.numbers, float), defs, reps)
	case *file.Int96ColumnChunkWriter:
		_, err = c.WriteBatch(converted(&w.stamps, l.arrays, func(b parquet.ByteArray) parquet.Int96 { return parquet.Int96(b) }), defs, reps)
	case *file.ByteArrayColumnChunkWriter:
		_, err = c.WriteBatch(l.arrays, defs, reps)
	case *file.FixedLenByteArrayColumnChunkWriter:
		_, err = c.WriteBatch(converted(&w.fixed, l.arrays, func(b parquet.ByteArray) parquet.FixedLenByteArray { return []byte(b) }), defs, reps)
	}
	return err
}

// Buffered returns the size of the open row group before compression.
func (w *Writer) Buffered() int { return w.buffered }

// Size returns the bytes written, and Buffered.
func (w *Writer) Size() int64 { return w.out.size + int64(w.buffered) }

// Flush ends the row group, which frees its memory.
func (w *Writer) Flush() error {
	group := w.group
	if w.group, w.buffered = nil, 0; group == nil {
		return nil
	}
	return group.Close()
}

// Abort discards a file of CreateParquet. After Close it does nothing.
func (w *Writer) Abort() {
	if w.upload != nil {
		w.upload.Abort()
	}
}

// Close ends the file.
func (w *Writer) Close() (Summary, error) {
	defer w.Abort()
	if err := w.start(); err != nil {
		return Summary{}, err
	}
	if err := w.file.Close(); err != nil {
		return Summary{}, err
	}
	summary, err := w.summarise()
	if err == nil && w.upload != nil {
		err = w.upload.Commit()
	}
	return summary, err
}

func (w *Writer) summarise() (Summary, error) {
	s := Summary{Rows: w.rows, Size: w.out.size}
	meta, err := w.file.FileMetadata()
	if err != nil {
		return s, err
	}
	offset := int64(len("PAR1"))
	for g := range meta.NumRowGroups() {
		s.Offsets = append(s.Offsets, offset)
		offset += meta.RowGroup(g).TotalCompressedSize()
	}
	for i, l := range w.checker.leaves {
		stats := w.stats[i]
		stats.ID = l.ID
		if err := stats.gather(meta, i); err != nil {
			return s, err
		}
		if _, decimal := l.logical.(schema.DecimalLogicalType); decimal && stats.Lower != nil {
			stats.Lower, stats.Upper = l.shortest(stats.Lower), l.shortest(stats.Upper)
		}
		s.Columns = append(s.Columns, stats)
	}
	return s, nil
}

func (s *ColumnStats) gather(meta *metadata.FileMetaData, column int) error {
	var all metadata.TypedStatistics
	bounded := true
	for g := range meta.NumRowGroups() {
		chunk, err := meta.RowGroup(g).ColumnChunk(column)
		if err != nil {
			return err
		}
		s.Size, s.Values = s.Size+chunk.TotalCompressedSize(), s.Values+chunk.NumValues()
		stats, err := chunk.Statistics()
		if err != nil {
			return err
		}
		// A chunk has no bounds if they would be long.
		if bounded = bounded && stats != nil && (stats.HasMinMax() || stats.NumValues() == 0); !bounded {
			continue
		}
		if all == nil {
			all = metadata.NewStatistics(stats.Descr(), memory.DefaultAllocator)
		}
		all.Merge(stats)
	}
	if bounded && all != nil && all.HasMinMax() {
		s.Lower, s.Upper = append([]byte{}, all.EncodeMin()...), append([]byte{}, all.EncodeMax()...)
	}
	return nil
}

func (l *leaf) shortest(stored []byte) []byte {
	if l.physical != parquet.Types.FixedLenByteArray {
		slices.Reverse(stored)
	}
	return UnscaledBytes(stored).AppendBytes(nil, 0)
}
