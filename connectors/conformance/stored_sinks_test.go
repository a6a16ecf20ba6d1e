package conformance

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"cdc/connectors/conformance/olaptest"
	"cdc/connectors/sandbox"
	"cdc/connectors/sandbox/sandboxtest"
)

// shelf moves all that a sink holds to and from one file, with none of the connector's code.
type shelf struct {
	file string
	// load gives a sink that holds just what dump does, which may be nil. Its names are the same each time.
	load func(t *testing.T, dump []byte) *sink
	// dump returns what the sink that was loaded last now holds.
	dump func(t *testing.T) []byte
}

var shelves = map[string]func(*testing.T) shelf{
	"postgres": postgresShelf, "mysql": mysqlShelf, "sqlite": sqliteShelf, "kafka": kafkaShelf, "elasticsearch": searchShelf,
	"iceberg": icebergShelf, "paimon": paimonShelf,
	olaptest.Doris:     func(*testing.T) shelf { return olapShelf(olaptest.Doris) },
	olaptest.StarRocks: func(*testing.T) shelf { return olapShelf(olaptest.StarRocks) },
}

// toolNoise is what a dump tool writes besides tables and rows: comments, and settings that tie it to a version.
var toolNoise = regexp.MustCompile(`(?m)^(--.*|\\.*|SET .*|SELECT pg_catalog\.set_config.*|/\*!.*\*/;)?\n`)

func dumpWith(t *testing.T, server *sandbox.Server, tool string, args ...string) []byte {
	cmd := exec.CommandContext(t.Context(), filepath.Join(server.Bin, tool), args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "MYSQL_PWD="+server.Password), t.Output()
	out, err := cmd.Output()
	check(t, err)
	return withoutHost(toolNoise.ReplaceAll(out, nil))
}

func postgresShelf(t *testing.T) shelf {
	server, database := sandboxtest.Postgres(t), ""
	return shelf{
		file: "sink.sql",
		load: func(t *testing.T, dump []byte) *sink {
			s := postgresSink(t, server)
			database = s.block["database"].(string)
			sandboxtest.Exec(t, server, database, fmt.Sprint("SET ROLE ", s.block["username"], ";", string(dump)))
			return s
		},
		dump: func(t *testing.T) []byte {
			return dumpWith(t, server, "pg_dump", "--inserts", "--no-owner", server.DSN(database))
		},
	}
}

// mysqlShelf has its own server, since all pipelines on one share the database _cdc.
func mysqlShelf(t *testing.T) shelf {
	server := sandboxtest.New(t, sandbox.Spec{Kind: "mysql"})
	return shelf{
		file: "sink.sql",
		load: func(t *testing.T, dump []byte) *sink {
			sandboxtest.Exec(t, server, "", "DROP DATABASE IF EXISTS _cdc; DROP DATABASE IF EXISTS main;"+string(dump))
			return mysqlSink(t, server, sameName)
		},
		dump: func(t *testing.T) []byte {
			return dumpWith(t, server, "mysqldump", "--no-defaults", "--host="+server.Host, "--port="+strconv.Itoa(server.Port), "--user="+server.User,
				"--compact", "--skip-extended-insert", "--hex-blob", "--databases", "_cdc", "main")
		},
	}
}

func sqliteShelf(*testing.T) shelf {
	var s *sink
	return shelf{
		file: "sink.sql",
		load: func(t *testing.T, dump []byte) *sink {
			s = sqliteSink(t)
			_, err := openSQLite(t, s.block["path"].(string)).ExecContext(t.Context(), "PRAGMA journal_mode = wal;"+string(dump))
			check(t, err)
			return s
		},
		dump: func(t *testing.T) (dump []byte) {
			add := func(query string) {
				statements, err := olaptest.Query(t.Context(), s.db, query)
				check(t, err)
				for _, row := range statements {
					dump = append(dump, *row[0]+";\n"...)
				}
			}
			add("SELECT sql FROM sqlite_schema WHERE sql NOT NULL")
			queries, err := olaptest.Query(t.Context(), s.db, `SELECT format('SELECT ''INSERT INTO "%w" VALUES ('' || %s || '')'' FROM "%w"',
				t.name, group_concat(format('quote("%w")', c.name), ' || '', '' || '), t.name)
				FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table' GROUP BY t.name`)
			check(t, err)
			for _, row := range queries {
				add(*row[0])
			}
			return withoutHost(dump)
		},
	}
}

func olapShelf(kind string) shelf {
	var cluster *olaptest.Cluster
	return shelf{
		file: "sink.sql",
		load: func(t *testing.T, dump []byte) *sink {
			cluster = olaptest.Start(t, kind)
			for statement := range strings.Lines(string(dump)) {
				_, err := cluster.DB.ExecContext(t.Context(), strings.TrimSuffix(statement, ";\n"))
				check(t, err)
			}
			return olap{cluster, t}.sink(kind, "main")
		},
		dump: func(*testing.T) []byte { return withoutHost([]byte(cluster.Dump())) },
	}
}

// jsonLines and fromJSONLines keep a list with one item a line.
func jsonLines[T any](t *testing.T, items []T) []byte {
	var out bytes.Buffer
	for _, item := range items {
		check(t, json.NewEncoder(&out).Encode(item))
	}
	return withoutHost(out.Bytes())
}

func fromJSONLines[T any](t *testing.T, dump []byte) (items []T) {
	for line := range bytes.Lines(dump) {
		var item T
		check(t, json.Unmarshal(line, &item))
		items = append(items, item)
	}
	return items
}

// storedRecord is a committed record of a topic that has so many partitions.
type storedRecord struct {
	Topic                 string
	Partitions, Partition int32
	Key, Value            *string
	Headers               []kgo.RecordHeader `json:",omitempty"`
}

func textOf(b []byte) *string {
	if b == nil {
		return nil
	}
	return new(string(b))
}

func bytesOf(s *string) []byte {
	if s == nil {
		return nil
	}
	return []byte(*s)
}

func kafkaShelf(*testing.T) shelf {
	const topic = "changes"
	var client *kgo.Client
	return shelf{
		file: "topics.jsonl",
		load: func(t *testing.T, dump []byte) *sink {
			var address string
			if full {
				address = sandboxtest.New(t, sandbox.Spec{Kind: "kafka"}).Addr()
			} else {
				address = kafkaCluster(t)
			}
			s, _ := topicSink(t, address, topic)
			var err error
			client, err = kgo.NewClient(kgo.SeedBrokers(address), kgo.RecordPartitioner(kgo.ManualPartitioner()),
				kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
			check(t, err)
			t.Cleanup(client.Close)
			created := map[string]bool{topic: true}
			for _, r := range fromJSONLines[storedRecord](t, dump) {
				if !created[r.Topic] {
					_, err := kadm.NewClient(client).CreateTopic(t.Context(), r.Partitions, 1, map[string]*string{"cleanup.policy": new("compact")}, r.Topic)
					check(t, err)
					created[r.Topic] = true
				}
				record := &kgo.Record{Topic: r.Topic, Partition: r.Partition, Key: bytesOf(r.Key), Value: bytesOf(r.Value), Headers: r.Headers}
				check(t, client.ProduceSync(t.Context(), record).FirstErr())
			}
			return s
		},
		dump: func(t *testing.T) []byte { return jsonLines(t, committedRecords(t, client)) },
	}
}

func committedRecords(t *testing.T, client *kgo.Client) (all []storedRecord) {
	ends, err := kadm.NewClient(client).ListEndOffsets(t.Context())
	check(t, err)
	var left int64 // no transaction was aborted, so every offset is delivered
	ends.Each(func(end kadm.ListedOffset) { left += end.Offset })
	client.AddConsumeTopics(sortedKeys(ends)...)
	for left > 0 {
		fetches := client.PollFetches(t.Context())
		check(t, fetches.Err())
		for _, r := range fetches.Records() {
			if left--; !r.Attrs.IsControl() {
				all = append(all, storedRecord{r.Topic, int32(len(ends[r.Topic])), r.Partition, textOf(r.Key), textOf(r.Value), r.Headers})
			}
		}
	}
	return all
}

// storedRequest is a PUT that creates an index or a document.
type storedRequest struct {
	Path string
	Body json.RawMessage
}

// searchShelf has its own server, since all pipelines on one share an index.
func searchShelf(t *testing.T) shelf {
	server := searchServer{"http://" + sandboxtest.New(t, sandbox.Spec{Kind: "opensearch"}).Addr()}
	return shelf{
		file: "indices.jsonl",
		load: func(t *testing.T, dump []byte) *sink {
			check(t, server.call(http.MethodDelete, "/*", "", nil))
			for _, r := range fromJSONLines[storedRequest](t, dump) {
				check(t, server.call(http.MethodPut, r.Path, string(r.Body), nil))
			}
			return server.sink("main")
		},
		dump: func(t *testing.T) []byte { return jsonLines(t, server.contents(t)) },
	}
}

func (s searchServer) contents(t *testing.T) (all []storedRequest) {
	var indices map[string]map[string]map[string]any
	check(t, s.call(http.MethodGet, "/*?flat_settings", "", &indices))
	for _, name := range sortedKeys(indices) {
		maps.DeleteFunc(indices[name]["settings"], func(key string, _ any) bool {
			return slices.Contains([]string{"index.uuid", "index.creation_date", "index.provided_name", "index.version.created"}, key)
		})
		definition, err := json.Marshal(indices[name])
		check(t, err)
		all = append(all, storedRequest{"/" + name, definition})
		var found struct {
			Hits struct {
				Hits []struct {
					ID      string          `json:"_id"`
					Version int64           `json:"_version"`
					Source  json.RawMessage `json:"_source"`
				}
			}
		}
		check(t, s.call(http.MethodPost, "/"+name+"/_refresh", "", nil))
		check(t, s.call(http.MethodGet, "/"+name+"/_search?size=10000&version=true", "", &found))
		for _, h := range found.Hits.Hits {
			all = append(all, storedRequest{fmt.Sprintf("/%s/_doc/%s?version_type=external&version=%d", name, url.PathEscape(h.ID), h.Version), h.Source})
		}
	}
	return all
}
