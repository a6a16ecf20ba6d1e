package iceberg

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"cdc/connectors/lake"
	"cdc/pipeline/change"
)

const (
	defaultRowGroup = 16 << 20
	defaultFileSize = 128 << 20
	// boundBytes is how much of a long value a manifest keeps as a column's bound.
	boundBytes = 32
)

func (st *stage) fileSize() int64 {
	return st.props.GetInt64(table.WriteTargetFileSizeBytesKey, defaultFileSize)
}

func (st *stage) newFile(content iceberg.ManifestEntryContent, part *partition) *file {
	f := &file{path: st.owner.newPath(st.base, dataFolder, "parquet"), part: part, content: content}
	if content == iceberg.EntryContentData {
		f.n = st.table.numbers.next()
	}
	return f
}

func (st *stage) create(ctx context.Context, f *file, fields []lake.Field) (*lake.Writer, error) {
	progress(ctx)
	return st.base.store.CreateParquet(ctx, f.path, fields, lake.WriterOptions{
		Codec: st.props[table.ParquetCompressionKey], RowGroupBytes: st.props.GetInt(table.ParquetRowGroupSizeBytesKey, defaultRowGroup),
	})
}

// close makes a file durable and describes it for a manifest.
func (st *stage) close(f *file, w *lake.Writer, fields []lake.Field) error {
	summary, err := w.Close()
	if err != nil {
		return err
	}
	f.rows, f.size = summary.Rows, summary.Size
	b, err := iceberg.NewDataFileBuilder(st.spec(f.part.spec), f.content, f.path, iceberg.ParquetFile, f.part.values, nil, nil, f.rows, f.size)
	if err != nil {
		return err
	}
	sizes, values, nulls, nans, lower, upper := map[int]int64{}, map[int]int64{}, map[int]int64{}, map[int]int64{}, map[int][]byte{}, map[int][]byte{}
	for _, c := range summary.Columns {
		sizes[c.ID] = c.Size
		i := slices.IndexFunc(fields, func(f lake.Field) bool { return f.ID == c.ID })
		if i < 0 {
			continue // counts of nested values would mislead a planner
		}
		values[c.ID], nulls[c.ID] = c.Values, c.Nulls
		if kind := fields[i].Type.Kind; kind == change.Float || kind == change.Double {
			nans[c.ID] = c.NaNs
		}
		lo, hi := c.Lower, c.Upper
		if f.content != iceberg.EntryContentPosDeletes {
			lo, hi = shorten(lo, hi)
		}
		if lo != nil && hi != nil {
			lower[c.ID], upper[c.ID] = lo, hi
		}
	}
	b.ColumnSizes(sizes).ValueCounts(values).NullValueCounts(nulls).NaNValueCounts(nans).LowerBoundValues(lower).UpperBoundValues(upper).SplitOffsets(summary.Offsets)
	if f.content == iceberg.EntryContentEqDeletes {
		for _, field := range fields {
			f.matches = append(f.matches, field.ID)
		}
		b.EqualityFieldIDs(f.matches)
	}
	st.added[f] = b.Build()
	return nil
}

// shorten widens the bounds of long text or bytes. It cuts only between characters, so text stays UTF-8.
func shorten(lo, hi []byte) (lower, upper []byte) {
	if len(lo) > boundBytes {
		end := boundBytes
		for end > 0 && lo[end]&0xc0 == 0x80 {
			end--
		}
		lo = lo[:end]
	}
	if len(hi) <= boundBytes {
		return lo, hi
	}
	for end := boundBytes - 1; end >= 0; end-- {
		if hi[end] < 0x7f {
			return lo, append(hi[:end:end], hi[end]+1)
		}
	}
	return lo, nil
}
