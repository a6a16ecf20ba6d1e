package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// topicWith makes a topic of one partition from records written as key|value.
func topicWith(t *testing.T, options block, records ...string) *source {
	all := block{optionServers: fake(t).ListenAddrs()[0], optionTopic: "in"}
	maps.Copy(all, options)
	values, err := Source.Options.Values(all)
	must(t, err)
	opened, err := Source.Open(t.Context(), connect.Config{Options: values})
	must(t, err)
	t.Cleanup(opened.Close)
	s := opened.(*source)
	must(t, s.cluster.ensure(t.Context(), "in", 1, nil))
	for _, record := range records {
		key, value, _ := strings.Cut(record, "|")
		r := &kgo.Record{Topic: "in", Key: []byte(key)}
		if value != "" {
			r.Value = []byte(value)
		}
		must(t, s.cluster.ProduceSync(t.Context(), r).FirstErr())
	}
	return s
}

// follow prints the events from a position to the head.
func follow(t *testing.T, s *source, from change.Position, known ...*change.Table) (lines []string, err error) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	head, err := s.Head(ctx)
	must(t, err)
	log, _, err := s.Start(ctx, connect.Resume{Position: from, Tables: known})
	must(t, err)
	feed, failed := connect.NewFeed(ctx), make(chan error, 1)
	go func() { failed <- log.Run(ctx, feed) }()
	for {
		select {
		case err := <-failed:
			return lines, err
		case b := <-feed.Batches():
			for i := range b.Events {
				if i > 0 && b.Events[i].Op >= change.Schema {
					t.Error("DDL follows rows with no position between, so a crash would repeat them")
				}
				lines = append(lines, printEvent(b, &b.Events[i]))
			}
			if b.End != "" && s.Reached(b.End, head) {
				return lines, nil
			}
			feed.Done(b)
		}
	}
}

func printEvent(b *change.Batch, e *change.Event) string {
	line := e.Op.String()
	if e.Op == change.Schema {
		line += fmt.Sprint(" ", e.Table.ID, e.Table.KeyNames())
		for _, c := range e.Table.Columns {
			line += " " + c.Name + ":" + c.Type.Kind.String()
		}
	}
	before, after := b.Rows(e)
	for _, row := range []change.Row{before, after} {
		for i := range row.Len() {
			line += " ,"[min(i, 1):][:1] + change.Format(e.Table.Columns[i].Type, row.At(i))
		}
	}
	return line
}

func insertOf(table, row string) string {
	return `{"TableId":"s.` + table + `","id":1}|{"before":null,"after":` + row + `,"op":"c","source":{"db":"s","table":"` + table + `"}}`
}

func TestSourceReadsEachDialect(t *testing.T) {
	t.Parallel()
	const (
		origin   = `"source":{"connector":"postgresql","db":"shop","schema":"public","table":"t"}`
		declared = `{"schema":{},"payload":{"id":1}}|{"schema":{"type":"struct","fields":[{"type":"struct","field":"after","fields":[` +
			`{"type":"int32","field":"id"},{"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"},"field":"price"},` +
			`{"type":"int64","name":"io.debezium.time.MicroTimestamp","field":"at"},{"type":"int32","name":"io.debezium.time.Time","field":"clock"},` +
			`{"type":"string","field":"body"}]}]},"payload":{` + origin
	)
	for name, c := range map[string]struct{ records, want []string }{
		"inferred": {[]string{
			insertOf("a", `{"id":1,"n":1E+2,"big":9007199254740993,"later":null}`), insertOf("other", `{"id":1}`),
			insertOf("a", `{"id":1,"n":0.10000000000000000001,"big":18446744073709551616,"later":"007"}`),
		}, []string{
			"schema s.a [id] id:BIGINT n:DECIMAL big:BIGINT", "insert 1,100,9007199254740993",
			"schema s.a [id] id:BIGINT n:DECIMAL big:DECIMAL later:STRING", "insert 1,0.10000000000000000001,18446744073709551616,007",
		}},
		"debezium": {[]string{
			declared + `,"op":"r","before":null,"after":{"id":1,"price":"J0I=","at":1714979289123456,"clock":1500,"body":"x"}}}`,
			declared + `,"op":"u","before":null,"after":{"id":1,"price":null,"at":null,"clock":null,"body":"__debezium_unavailable_value"}}}`,
			declared + `,"op":"d","after":null,"before":{"id":1,"price":null,"at":null,"clock":null,"body":null}}}`, `{"schema":{},"payload":{"id":1}}|`,
			`|{"op":"t",` + origin + `}`,
		}, []string{
			"schema public.t [id] id:INT price:DECIMAL at:TIMESTAMP clock:TIME body:STRING", "insert 1,100.50,2024-05-06 07:08:09.123456,00:00:01.5,x",
			"update 1,NULL,NULL,NULL,(unchanged)", "delete 1,(not logged),(not logged),(not logged),(not logged)", "truncate",
		}},
		"canal": {[]string{
			`|{"data":null,"database":"s","table":"a","isDdl":true,"type":"ALTER"}`,
			`|{"data":[{"id":"1","q":"5"},{"id":"2","q":"6"}],"old":[{"q":"4"},{"q":null}],"database":"s","table":"a","isDdl":false,` +
				`"mysqlType":{"id":"int(11)","q":"varchar(5)"},"pkNames":["id"],"type":"UPDATE"}`,
		}, []string{"schema s.a [id] id:BIGINT q:STRING", "update 1,4 1,5", "update 2,NULL 2,6"}},
		"canal's spellings": {[]string{
			`|{"data":null,"database":"s","isDdl":false,"mysqlType":null,"pkNames":null,"sql":"INSERT INTO a","table":"a","type":"QUERY"}`,
			`|{"data":[{"e":"2","s":"5","b":"\u0000ÿ"},{"e":"0","s":"0","b":null}],"database":"s","isDdl":false,"old":null,"pkNames":null,` +
				`"mysqlType":{"e":"enum('1','It''s')","s":"set('x','y','z')","b":"varbinary(4)"},"table":"a","type":"INSERT"}`,
		}, []string{
			"schema s.a [] e:STRING s:STRING b:BYTES", "insert It's,x,z," + change.Format(change.Type{Kind: change.Bytes}, str("\x00\xff")), "insert ,,NULL",
		}},
		"flink with a schema": {[]string{
			`{"TableId":"s.a","id":1}|{"schema":{"type":"struct","fields":[{"type":"struct","field":"after","fields":[{"type":"int16","field":"id"},` +
				`{"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2","connect.decimal.precision":"8"},"field":"price"},` +
				`{"type":"int32","name":"io.debezium.time.Date","field":"day"},{"type":"int64","name":"io.debezium.time.MicroTime","field":"clock"},` +
				`{"type":"int64","name":"io.debezium.time.Timestamp","field":"at"},{"type":"string","name":"io.debezium.time.ZonedTimestamp","field":"z"}]}]},` +
				`"payload":{"before":null,"after":{"id":1,"price":1E+2,"day":"2024-05-06","clock":"07:08:09","at":"2024-05-06 07:08:09.1","z":null},` +
				`"op":"c","source":{"db":"s","table":"a"}}}`,
		}, []string{
			"schema s.a [id] id:SMALLINT price:DECIMAL day:DATE clock:TIME at:TIMESTAMP z:" + change.TimestampLTZ.String(),
			"insert 1,100.00,2024-05-06,07:08:09,2024-05-06 07:08:09.1,NULL",
		}},
		"tombstones whose deletes were compacted away": {[]string{
			insertOf("a", `{"id":1,"n":1}`), `{"TableId":"s.other","id":1}|`, `{"id":1}|`, `{"TableId":"s.a","id":1}|`,
			`{"schema":{},"payload":{"id":2,"` + tableField + `":"prefix.s.a"}}|`,
		}, []string{"schema s.a [id] id:BIGINT n:BIGINT", "insert 1,1", "delete 1,(not logged)", "delete 2,(not logged)"}},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := follow(t, topicWith(t, block{optionTables: "s.a,public.t"}, c.records...), "in:0")
			if must(t, err); !slices.Equal(got, c.want) {
				t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(c.want, "\n"))
			}
		})
	}
}

func TestSourceStopsAtWhatItCannotRead(t *testing.T) {
	t.Parallel()
	good := insertOf("a", `{"id":1}`)
	for _, bad := range []string{"|not JSON", `|{"op":"u","after":7}`, insertOf("a", `{"id":null}`), strings.Replace(good, `,"id":1`, "", 1)} {
		_, err := follow(t, topicWith(t, nil, good, bad), "in:0")
		if !errors.As(err, new(*connect.Problem)) || !strings.Contains(err.Error(), "offset 1 ") {
			t.Errorf("%s: got %v", bad, err)
		}
	}
}

func TestSourceRefusesAnExpiredPosition(t *testing.T) {
	t.Parallel()
	s := topicWith(t, nil, slices.Repeat([]string{insertOf("a", `{"id":1}`)}, 3)...)
	var cut kadm.Offsets
	cut.AddOffset("in", 0, 2, -1)
	_, err := s.admin.DeleteRecords(t.Context(), cut)
	must(t, err)
	if _, err := follow(t, s, "in:1"); !errors.Is(err, connect.ErrPositionLost) {
		t.Errorf("got %v", err)
	}
}

// A key's older records are in its old partition, whichever has the lower number.
func TestSourceKeepsAKeysOrderAcrossNewPartitions(t *testing.T) {
	t.Parallel()
	s := topicWith(t, nil)
	_, err := s.admin.CreatePartitions(t.Context(), 2, "in")
	must(t, err)
	client, err := kgo.NewClient(kgo.SeedBrokers(s.options.String(optionServers)), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	must(t, err)
	defer client.Close()
	want := []string{"schema s.a [id] id:BIGINT n:BIGINT"}
	for i, partition := range []int32{2, 2, 0, 1, 0} {
		key, value, _ := strings.Cut(insertOf("a", fmt.Sprintf(`{"id":1,"n":%d}`, i)), "|")
		r := &kgo.Record{Topic: "in", Partition: partition, Key: []byte(key), Value: []byte(value), Timestamp: time.Now().Add(time.Duration(i) * time.Second)}
		must(t, client.ProduceSync(t.Context(), r).FirstErr())
		want = append(want, fmt.Sprint("insert 1,", i))
	}
	s.cluster.PurgeTopicsFromClient("in") // so that it sees the partitions at once
	if got, err := follow(t, s, "in:0"); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestSourceStartupModes(t *testing.T) {
	t.Parallel()
	for mode, want := range map[string]change.Position{"earliest-offset": "in:0", "latest-offset": "in:2", "timestamp": "in:0", "group-offsets": "in:1"} {
		options := block{optionStartup: mode, optionGroup: "g"}
		if mode == "timestamp" {
			options[optionTimestamp] = "1"
		}
		s := topicWith(t, options, insertOf("a", `{"id":1}`), insertOf("b", `{"id":1}`))
		var committed kadm.Offsets
		committed.AddOffset("in", 0, 1, -1)
		must(t, s.admin.CommitAllOffsets(t.Context(), "g", committed))
		_, started, err := s.Start(t.Context(), connect.Resume{})
		if must(t, err); started.Position != want || len(started.Tables) != 2 {
			t.Errorf("%s starts at %s with %d tables", mode, started.Position, len(started.Tables))
		}
	}
}

func TestSourceTakesADeleteAndItsTombstoneOnce(t *testing.T) {
	t.Parallel()
	const key = `{"TableId":"s.a","id":1}`
	insert := insertOf("a", `{"id":1}`)
	got, err := follow(t, topicWith(t, nil, insert, changeOf("a", key, "d", `{"id":1}`, "null"), key+"|", insert, key+"|"), "in:0")
	if want := []string{"schema s.a [id] id:BIGINT", "insert 1", "delete 1", "insert 1", "delete 1"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestSourceResumesBetweenADeleteAndItsTombstone(t *testing.T) {
	t.Parallel()
	const key, other = `{"TableId":"s.a","id":1}`, `{"TableId":"s.a","id":2}`
	insert := insertOf("a", `{"id":1}`)
	for name, c := range map[string]struct {
		before string
		want   int
	}{
		"its delete":       {changeOf("a", key, "d", `{"id":1}`, "null"), 0},
		"another's delete": {changeOf("a", other, "d", `{"id":2}`, "null"), 1},
		"no delete":        {insert, 1},
	} {
		s := topicWith(t, nil, insert, c.before, key+"|")
		known, err := s.Tables(t.Context())
		must(t, err)
		if got, err := follow(t, s, "in:2", known...); err != nil || len(got) != c.want {
			t.Errorf("after %s: got %q, %v", name, got, err)
		}
	}
}

func TestDecimalsWithOurSchemaStayExact(t *testing.T) {
	t.Parallel()
	table := items.Clone()
	table.Columns[1].Type = change.Type{Kind: change.Decimal}
	table.Columns = append(table.Columns, change.Column{Name: "price", Type: money})
	c := connect.Change{Op: change.Insert, After: change.NewRow(n(1), str("9007199254740993.10"), str("NaN"))}
	var record string
	must(t, encoderFor(t, block{optionWithSchema: "true"}, table).encode(&c, func(_ *encoder, key, value []byte) { record = string(key) + "|" + string(value) }))
	got, err := follow(t, topicWith(t, nil, record), "in:0")
	if want := []string{"schema shop.items [id] id:INT qty:DECIMAL price:DECIMAL", "insert 1,9007199254740993.10,NaN"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestSourceRefusesOptionsThatWouldDoNothing(t *testing.T) {
	for _, key := range []string{optionRegistryLogin, optionRegistryToken} {
		values, err := Source.Options.Values(block{optionServers: "127.0.0.1:1", optionTopic: "in", key: "1"})
		must(t, err)
		if _, err := Source.Open(t.Context(), connect.Config{Options: values}); err == nil || !strings.Contains(err.Error(), "only to") {
			t.Errorf("%s: got %v", key, err)
		}
	}
	if checkRegistryURL("https://registry/?key=secret") == nil {
		t.Error("a query, which errors would print, is accepted")
	}
}
