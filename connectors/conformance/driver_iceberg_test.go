package conformance

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	icebergio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"cdc/connectors/conformance/oracle"
)

func init() {
	furtherSinks["iceberg"] = further[sink]{open: icebergSink, light: true}
}

// icebergSink is a warehouse in a folder. It is read by the Iceberg library's own scan, which the connector does not use.
func icebergSink(t *testing.T) *sink {
	warehouse := t.TempDir()
	return &sink{
		block:    block{"type": "iceberg", "catalog.properties.type": "hadoop", "catalog.properties.warehouse": warehouse, "sink.compaction.commit.interval": 4},
		settings: block{"execution.checkpointing.interval": "300ms"},
		refuses:  []string{"'24:00'"},
		read: func(schema, name string) (*oracle.Table, error) {
			return readIceberg(t.Context(), icebergio.LocalFS{}, filepath.Join(warehouse, schema, name, "metadata"))
		},
	}
}

func readIceberg(ctx context.Context, files icebergio.IO, folder string) (*oracle.Table, error) {
	hint, err := os.ReadFile(filepath.Join(folder, "version-hint.text"))
	if err != nil {
		return nil, err
	}
	local := func(context.Context) (icebergio.IO, error) { return files, nil }
	loaded, err := table.NewFromLocation(ctx, table.Identifier{"read"}, filepath.Join(folder, "v"+string(hint)+".metadata.json"), local, nil)
	if err != nil {
		return nil, err
	}
	schema, batches, err := loaded.Scan().ToArrowRecords(ctx)
	if err != nil {
		return nil, err
	}
	t := new(oracle.Table)
	for _, f := range schema.Fields() {
		column := oracle.Column{Name: f.Name, Type: "iceberg"}
		if f.Type.ID() == arrow.BINARY {
			column.Class = oracle.Bytes
		}
		t.Columns = append(t.Columns, column)
	}
	for batch, err := range batches {
		if err != nil {
			return nil, err
		}
		for i := range int(batch.NumRows()) {
			row := make([]*string, batch.NumCols())
			for j, column := range batch.Columns() {
				if column.IsValid(i) {
					row[j] = new(arrowText(column, i))
				}
			}
			t.Rows = append(t.Rows, row)
		}
		batch.Release()
	}
	return t, nil
}

func arrowText(column arrow.Array, i int) string {
	const clock = "15:04:05.999999"
	switch c := column.(type) {
	case *array.Boolean:
		return strconv.FormatBool(c.Value(i))[:1]
	case *array.Binary:
		return string(c.Value(i))
	case *array.Decimal128:
		return fmt.Sprintf("%se-%d", c.Value(i).BigInt(), c.DataType().(*arrow.Decimal128Type).Scale)
	case *array.Date32:
		return time.Unix(int64(c.Value(i))*86400, 0).UTC().Format(time.DateOnly)
	case *array.Time64:
		return time.UnixMicro(int64(c.Value(i))).UTC().Format(clock)
	case *array.Timestamp:
		return time.UnixMicro(int64(c.Value(i))).UTC().Format("2006-01-02 " + clock)
	}
	return string([]byte(column.ValueStr(i)))
}
