package snowflake

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/snowflakedb/gosnowflake/v2"

	"cdc/connectors/lake"
	"cdc/connectors/warehouse"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

const (
	// fileSize is within what Snowflake advises for loading in parallel.
	fileSize = 100 << 20
	// A table keeps less than heldSize in memory between writes.
	heldSize = 1 << 20
	// batchRows are converted at a time, so that they stay in the processor's cache.
	batchRows = 1024

	// Without NULL_IF the text \N would turn into NULL.
	fileFormat = "TYPE = PARQUET USE_VECTORIZED_SCANNER = TRUE USE_LOGICAL_TYPE = TRUE BINARY_AS_TEXT = FALSE NULL_IF = ()"
)

// encoder writes rows as Parquet, with the names of the staging table. Dates and times
// go as text, since Parquet's nanoseconds end in 2262.
type encoder struct {
	*warehouse.Layout
	fields []lake.Field
	batch  change.Rows
	rows   []change.Row
}

func newEncoder(l *warehouse.Layout) *encoder {
	e := &encoder{Layout: l}
	for _, c := range l.Columns {
		t := change.Type{Kind: c.Type.Kind}
		switch {
		case t.Kind.Temporal() || c.Held.Kind == change.String:
			t = warehouse.Text
		case t.Kind == change.Decimal:
			t = c.Held
			if c.Type.Scale == t.Scale && c.Type.Precision > 0 && c.Type.Precision <= t.Precision {
				t = c.Type // few digits are written as an integer
			}
		case t.Kind == change.Float:
			t.Kind = change.Double
		case t.Kind.Integer() && t.Kind != change.UBigInt:
			t.Kind = change.BigInt
		}
		e.fields = append(e.fields, lake.Field{Name: warehouse.StagedColumn(c.At), Type: t})
	}
	number := change.Type{Kind: change.BigInt}
	e.fields = append(e.fields, lake.Field{Name: warehouse.OpColumn, Type: number}, lake.Field{Name: warehouse.SeqColumn, Type: number})
	e.batch.Width = len(e.fields)
	return e
}

func (e *encoder) newFile(w io.Writer) (*lake.Writer, error) {
	return lake.NewWriter(w, e.fields, lake.WriterOptions{Codec: "snappy", RowGroupBytes: 16 << 20})
}

func (e *encoder) encode(w *lake.Writer, rows []change.Row, op, sequence int64) error {
	keysOnly := op == warehouse.Remove && len(e.Table.Key) > 0
	var v change.Value
	for len(rows) > 0 {
		n := min(len(rows), batchRows)
		e.batch.Reset()
		for r := range n {
			for i := range e.Columns {
				c := &e.Columns[i]
				v.Tag, v.B, v.N, v.Nanos, v.Offset = rows[r].Parts(i)
				switch {
				case v.Tag == change.Null || keysOnly && !c.Key:
					e.batch.AppendTag(change.Null)
				case e.fields[i].Type.Kind == change.String:
					start := len(e.batch.Arena)
					e.batch.Arena = c.AppendText(e.batch.Arena, &v)
					e.batch.EndBytes(start)
				case v.Tag == change.Stored:
					e.batch.AppendBytes(v.B)
				default:
					e.batch.AppendInt(v.N)
				}
			}
			e.batch.AppendInt(op)
			e.batch.AppendInt(sequence + int64(r))
		}
		e.rows = e.rows[:0]
		for r := range n {
			e.rows = append(e.rows, e.batch.At(r))
		}
		if err := w.Write(e.rows); err != nil {
			return err
		}
		rows, sequence = rows[n:], sequence+int64(n)
	}
	return nil
}

// load is a table's rows in a transaction: files in the stage, and the one being written.
type load struct {
	*server
	warehouse.Target
	encoder *encoder
	spool   *os.File
	file    *lake.Writer
	files   int
	rows    int64
}

func (s *server) Load(t warehouse.Target) (warehouse.Load, error) {
	spool, err := warehouse.Spool()
	if err != nil {
		return nil, err
	}
	return &load{server: s, Target: t, encoder: newEncoder(t.Layout), spool: spool}, nil
}

func (l *load) Staged() bool { return true }
func (l *load) Close()       { _ = l.spool.Close() }

func (l *load) Add(ctx context.Context, rows []change.Row, op, sequence int64) (err error) {
	if l.file == nil {
		if l.file, err = l.encoder.newFile(l.spool); err != nil {
			return err
		}
	}
	if err := l.encoder.encode(l.file, rows, op, sequence); err != nil {
		return fmt.Errorf("writing Parquet: %s", err.Error()) // no Rejected, since some of the rows are in
	}
	switch l.rows += int64(len(rows)); {
	case l.file.Size() >= fileSize:
		return l.upload(ctx)
	case l.file.Buffered() >= heldSize:
		return l.file.Flush()
	}
	return nil
}

// location spells a folder of the stage.
func (s *server) location(folders ...string) string {
	return warehouse.String("@" + dialect.Table(s.stage) + "/" + strings.Join(folders, "/") + "/")
}

func (l *load) upload(ctx context.Context) error {
	summary, err := l.file.Close()
	if err != nil {
		return err
	}
	l.file, l.files = nil, l.files+1
	if err = l.put(ctx, summary.Size); errors.Is(err, warehouse.ErrMissing) {
		if err = l.create(ctx, l.stage.Schema, "CREATE STAGE IF NOT EXISTS "+dialect.Table(l.stage)); err == nil {
			err = l.put(ctx, summary.Size)
		}
	}
	if err != nil {
		return fmt.Errorf("uploading to the stage %s: %w", dialect.Table(l.stage), err)
	}
	_, err = l.spool.Seek(0, io.SeekStart)
	return err
}

func (l *load) put(ctx context.Context, size int64) error {
	conn, err := l.db.Conn(ctx)
	if err != nil {
		return l.classify(err)
	}
	defer conn.Close()
	return l.classify(conn.Raw(func(raw any) error {
		return raw.(gosnowflake.SnowflakeConnection).UploadStreamWithConfig(ctx, l.location(l.Fence.Book, l.Staging.ID.Name), strconv.Itoa(l.files)+".parquet",
			io.NewSectionReader(l.spool, 0, size), gosnowflake.UploadStreamConfig{Compression: gosnowflake.CompressionNone, MaxBuffer: 8 << 20})
	}))
}

func (l *load) Send(ctx context.Context) error {
	if l.file != nil {
		if err := l.upload(ctx); err != nil {
			return err
		}
	}
	if err := l.Run(ctx, connect.Step{Kind: connect.CreateTable, Table: l.Staging}, nil, nil); err != nil {
		return err
	}
	var names, values []string
	for _, f := range l.encoder.fields {
		names = append(names, f.Name)
		values = append(values, "$1:"+f.Name+"::"+dialect.Declaration(dialect.Held(l.Staging, l.Staging.Index(f.Name))))
	}
	files, err := l.show(ctx, fmt.Sprintf("COPY INTO %s (%s) FROM (SELECT %s FROM %s) FILE_FORMAT = (%s) ON_ERROR = ABORT_STATEMENT PURGE = TRUE",
		dialect.Table(l.Staging.ID), strings.Join(names, ", "), strings.Join(values, ", "), l.location(l.Fence.Book, l.Staging.ID.Name), fileFormat))
	var loaded int64
	for _, file := range files {
		n, _ := strconv.ParseInt(file["rows_loaded"], 10, 64) // a result about no file has none
		loaded += n
	}
	if err == nil && loaded != l.rows {
		err = fmt.Errorf("COPY INTO loaded %d of the %d rows for %s", loaded, l.rows, l.Table.ID)
	}
	return err
}

func (s *server) Sweep(ctx context.Context, book, session string) error {
	if session != "" {
		// Snowflake may refuse because the session is over, and there is no asking that without compute.
		err := s.endSession(ctx, session)
		if refusal, ok := errors.AsType[*gosnowflake.SnowflakeError](err); err != nil && !errors.Is(err, warehouse.ErrMissing) && (!ok || refusal.QueryID == "") {
			return err
		}
	}
	if err := s.exec(ctx, "REMOVE "+s.location(book)); !errors.Is(err, warehouse.ErrMissing) {
		return err
	}
	return nil
}
