package bigquery

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/bigquery/storage/apiv1/storagepb"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"cdc/connectors/sqlsink"
	"cdc/connectors/warehouse"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

const (
	// requestSize is the rows of one request to append; the API prefers more than 1 MB.
	requestSize = 2 << 20
	// A connection is good for a few megabytes a second, so a table gets one for each connectionSize, up to maxConnections.
	connectionSize, maxConnections = 16 << 20, 8
	// inFlight is how many requests a connection has unanswered.
	inFlight = 4
	// catchUpTime is how long the Storage Write API gets to learn of a new table or column. It takes minutes.
	catchUpTime = 15 * time.Minute
	// trustTime is how long a check of the lease counts. A takeover from a living runner takes far longer.
	trustTime = 5 * time.Second
)

// load keeps a table's rows in a temporary file until the commit, each after its length.
type load struct {
	*server
	warehouse.Target
	encoder *encoder
	spool   *os.File
	// ends are where the requests end in the spool.
	ends   []int64
	size   int64
	buffer []byte
}

func (s *server) Load(t warehouse.Target) (warehouse.Load, error) {
	differs := slices.ContainsFunc(t.Columns, func(c warehouse.Column) bool { return c.Key != slices.Contains(t.Found.Key, c.At) })
	if len(t.Found.Key) > 0 && (differs || len(t.Table.Key) != len(t.Found.Key)) {
		return nil, sqlsink.Reshaped(t.Table.ID, "its primary key is not the pipeline's")
	}
	// A streamed change needs a declared key, and replaces the whole row.
	if len(t.Table.Key) > 0 && (len(t.Found.Key) == 0 || len(t.Columns) < len(t.Found.Columns)) {
		s.merged.Store(t.Table.ID, true)
	}
	_, merged := s.merged.Load(t.Table.ID)
	spool, err := warehouse.Spool()
	if err != nil {
		return nil, err
	}
	return &load{server: s, Target: t, encoder: newEncoder(t, merged || len(t.Table.Key) == 0), spool: spool, ends: []int64{0}}, nil
}

func (l *load) Staged() bool { return l.encoder.staged }
func (l *load) Close()       { _ = l.spool.Close() }

func (l *load) Add(_ context.Context, rows []change.Row, op, sequence int64) error {
	w := bufio.NewWriterSize(l.spool, 64<<10)
	for i := range rows {
		l.buffer = l.encoder.appendRow(append(l.buffer[:0], 0, 0, 0, 0), &rows[i], op, sequence+int64(i))
		binary.LittleEndian.PutUint32(l.buffer, uint32(len(l.buffer)-4))
		_, _ = w.Write(l.buffer) // Flush has the error
		if l.size += int64(len(l.buffer)); l.size-l.ends[len(l.ends)-1] >= requestSize {
			l.ends = append(l.ends, l.size)
		}
	}
	return w.Flush()
}

func (l *load) request(n int) ([][]byte, error) {
	data := make([]byte, l.ends[n+1]-l.ends[n])
	_, err := l.spool.ReadAt(data, l.ends[n])
	var rows [][]byte
	for err == nil && len(data) > 0 {
		end := 4 + binary.LittleEndian.Uint32(data)
		rows, data = append(rows, data[4:end]), data[end:]
	}
	return rows, err
}

func (l *load) Send(ctx context.Context) error {
	id := l.Table.ID
	if l.Staged() {
		id = l.Staging.ID
		if err := l.Run(ctx, connect.Step{Kind: connect.CreateTable, Table: l.Staging}, nil, nil); err != nil {
			return err
		}
	}
	stream, err := l.awaitStream(ctx, id)
	if err != nil {
		return err
	}
	if l.size > l.ends[len(l.ends)-1] {
		l.ends = append(l.ends, l.size)
	}
	requests := make([]int, len(l.ends)-1)
	for i := range requests {
		requests[i] = i
	}
	connections := min(int(l.size/connectionSize)+1, maxConnections)
	group, ctx := errgroup.WithContext(ctx)
	for share := range slices.Chunk(requests, (len(requests)+connections-1)/connections) {
		group.Go(func() error { return l.deliver(ctx, stream, share) })
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("appending to %s: %w", l.Table.ID, err)
	}
	return nil
}

// authorized adds the token, and the header by which Google routes a call to the table's region.
func (s *server) authorized(ctx context.Context, field, stream string) (context.Context, error) {
	token, err := s.tokens.Token()
	if err != nil {
		return nil, classify(err)
	}
	route := field + "=" + strings.ReplaceAll(url.QueryEscape(stream), "+", "%20")
	return metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token.AccessToken, "x-goog-request-params", route), nil
}

// awaitStream returns a table's default stream once that is of the table as it is now, and not of one that it has replaced.
func (l *load) awaitStream(ctx context.Context, id change.TableID) (string, error) {
	table, err := l.table(ctx, id)
	if err != nil {
		return "", err
	} else if table == nil {
		return "", sqlsink.Vanished(id)
	}
	if l.Staged() {
		if target, err := l.table(ctx, l.Table.ID); err != nil {
			return "", err
		} else if target != nil && !strings.EqualFold(target.Location, table.Location) {
			return "", apart("table "+l.Table.ID.String(), target.Location, table.Location)
		}
	}
	name := fmt.Sprintf("projects/%s/datasets/%s/tables/%s/streams/_default", l.project, id.Schema, id.Name)
	for began, try := time.Now(), 0; ; try++ {
		call, err := l.authorized(ctx, "name", name)
		if err != nil {
			return "", err
		}
		stream, err := storagepb.NewBigQueryWriteClient(l.conn).GetWriteStream(call, &storagepb.GetWriteStreamRequest{Name: name})
		if err == nil && stream.GetCreateTime() != nil && stream.GetCreateTime().GetSeconds() < table.CreationTime/1000 {
			err = status.Error(codes.NotFound, "the stream is still that of an earlier table")
		}
		if err == nil {
			return name, nil
		}
		if err := l.retry(ctx, err, true, began, try); err != nil {
			return "", err
		}
	}
}

// retry waits before another try, or returns the error for which there is none.
func (l *load) retry(ctx context.Context, err error, repeatable bool, began time.Time, try int) error {
	s, ok := status.FromError(err)
	code := s.Code()
	lagging := code == codes.NotFound || slices.ContainsFunc(s.Details(), func(detail any) bool {
		e, ok := detail.(*storagepb.StorageError)
		return ok && e.GetCode() == storagepb.StorageError_SCHEMA_MISMATCH_EXTRA_FIELDS
	})
	passing := slices.Contains([]codes.Code{codes.Unavailable, codes.Aborted, codes.Internal, codes.ResourceExhausted, codes.DeadlineExceeded, codes.Canceled}, code)
	switch {
	case ok && code == codes.PermissionDenied:
		return &connect.Problem{Rule: "grants", Option: "project", Err: err, Message: "BigQuery says: " + s.Message(), Fix: grants}
	case !ok || !repeatable:
		return err
	case lagging && time.Since(began) < catchUpTime:
		if try == 4 {
			l.log.Info("waiting for the Storage Write API to see the table as it is now", "table", l.Table.ID.String())
		}
	case !passing || try >= tries:
		return err
	}
	if err := pause(ctx, try); err != nil {
		return err
	}
	return l.Fence.Check(ctx) // the cause may be a successor that has replaced the table
}

// deliver sends requests until each is acknowledged. Changes may arrive twice, since their sequence numbers
// decide. Staged rows may not, so they go one request at a time, and again only after a definite refusal.
func (l *load) deliver(ctx context.Context, stream string, requests []int) error {
	for began, try := time.Now(), 0; ; try++ {
		done, refused, err := l.connect(ctx, stream, requests)
		if requests = requests[done:]; err == nil {
			return nil
		} else if done > 0 {
			began, try = time.Now(), 0
		}
		if err := l.retry(ctx, err, refused || !l.Staged(), began, try); err != nil {
			return err
		}
	}
}

// connect sends requests over one connection, and returns how many were acknowledged.
func (l *load) connect(ctx context.Context, stream string, requests []int) (done int, refused bool, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ctx, err := l.authorized(ctx, "write_stream", stream)
	if err != nil {
		return 0, true, err
	}
	conn, err := storagepb.NewBigQueryWriteClient(l.conn).AppendRows(ctx)
	if err != nil {
		return 0, true, err
	}
	window := inFlight
	if l.Staged() {
		window = 1
	}
	for sent := 0; done < len(requests); done++ {
		for ; sent < min(done+window, len(requests)); sent++ {
			if err := l.append(ctx, conn, stream, requests[sent], sent == 0); err != nil && !errors.Is(err, io.EOF) { // Recv has the cause of EOF
				return done, false, err
			}
		}
		response, err := conn.Recv()
		switch {
		case errors.Is(err, io.EOF):
			return done, false, status.Error(codes.Unavailable, "the server ended the connection")
		case err != nil:
			return done, status.Code(err) == codes.NotFound, err
		case len(response.GetRowErrors()) > 0: // their messages quote values
			return done, true, sqlsink.Reshaped(l.Table.ID, "it refuses a row, as it does where a column is NOT NULL and the row has no value")
		case response.GetError() != nil:
			code := codes.Code(response.GetError().GetCode())
			return done, code == codes.NotFound || code == codes.InvalidArgument, status.ErrorProto(response.GetError())
		}
	}
	if conn.CloseSend() == nil {
		_, _ = conn.Recv() // all is acknowledged, and this only ends the call in good order
	}
	return done, false, nil
}

func (l *load) append(ctx context.Context, conn storagepb.BigQueryWrite_AppendRowsClient, stream string, n int, first bool) error {
	rows, err := l.request(n)
	if err != nil {
		return err
	}
	data := &storagepb.AppendRowsRequest_ProtoData{Rows: &storagepb.ProtoRows{SerializedRows: rows}}
	if first {
		data.WriterSchema = &storagepb.ProtoSchema{ProtoDescriptor: l.encoder.message}
	}
	if err := l.confirm(ctx); err != nil {
		return err
	}
	return conn.Send(&storagepb.AppendRowsRequest{WriteStream: stream, Rows: &storagepb.AppendRowsRequest_ProtoRows{ProtoRows: data}})
}

// confirm comes just before each request of changes. A successor may have made
// the table anew, and then no sequence number in it outranks these rows.
func (l *load) confirm(ctx context.Context) error {
	now := time.Now()
	if l.Staged() || now.Sub(time.Unix(0, l.checked.Load())).Abs() < trustTime {
		return nil
	}
	err := l.Fence.Check(ctx)
	if err == nil {
		l.checked.Store(now.UnixNano())
	}
	return err
}
