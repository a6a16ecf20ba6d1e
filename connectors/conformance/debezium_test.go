//go:build full

package conformance

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"cdc/connectors/sandbox"
	"cdc/connectors/sandbox/sandboxtest"
)

// debeziumColumns gives each column's type and two values. Its name starts with the kind of encoding that it takes.
var debeziumColumns = map[string][][4]string{
	"mysql": {
		{"big", "BIGINT", "9007199254740993", "-9223372036854775808"},
		{"small", "TINYINT", "-128", "2"},
		{"ratio", "DOUBLE", "0.30000000000000004", "-1e20"},
		{"words", "VARCHAR(20)", `'a"\\🧭'`, "''"},
		{"label", "ENUM('x','y')", "'y'", "'x'"},
		{"doc", "JSON", `'{"n": 18446744073709551615}'`, "'[]'"},
		{"raw", "VARBINARY(8)", "0x00FF", "''"},
		{"dec_short", "DECIMAL(10,2)", "-0.5", "1234.25"},
		{"dec_long", "DECIMAL(40,10)", "123456789012345678901234567890.0000000001", "-128"},
		{"dec_long_unsigned", "BIGINT UNSIGNED", "18446744073709551615", "0"},
		{"time_day", "DATE", "'1969-12-31'", "'2024-02-29'"},
		{"time_clock", "TIME(3)", "'07:08:09.5'", "'00:00:00'"},
		{"time_milli", "DATETIME(3)", "'1969-12-31 23:59:59.999'", "'2025-03-09 02:30:00'"},
		{"time_micro", "DATETIME(6)", "'1969-12-31 23:59:59.999999'", "'2100-01-01 00:00:00.000001'"},
		{"time_micro_span", "TIME(6)", "'838:59:59'", "'-01:00:00.000001'"},
		{"time_instant", "TIMESTAMP(6) NULL", "'2025-11-02 05:30:00.000001'", "'1980-01-01 00:00:00'"},
	},
	"postgres": {
		{"big", "bigint", "9007199254740993", "-9223372036854775808"},
		{"flag", "boolean", "true", "false"},
		{"single", "real", "0.1", "-3.5"},
		{"ratio", "double precision", "0.30000000000000004", "-1e20"},
		{"words", "text", `'a"\🧭'`, "''"},
		{"tag", "uuid", "'ffffffff-0000-4000-8000-00000000000a'", "NULL"},
		{"doc", "jsonb", `'{"n": 18446744073709551615}'`, "'[]'"},
		{"raw", "bytea", `'\x00ff'`, "''"},
		{"dec_short", "numeric(10,2)", "-0.5", "1234.25"},
		{"dec_long", "numeric(40,10)", "123456789012345678901234567890.0000000001", "-128"},
		{"dec_long_free", "numeric", "-0.000000000000000000001", "100"},
		{"time_day", "date", "'1969-12-31'", "'2024-02-29'"},
		{"time_clock", "time(3)", "'07:08:09.5'", "'00:00:00'"},
		{"time_milli", "timestamp(3)", "'1969-12-31 23:59:59.999'", "'2025-03-09 02:30:00'"},
		{"time_micro", "timestamp", "'1969-12-31 23:59:59.999999'", "'2100-01-01 00:00:00.000001'"},
		{"time_micro_clock", "time", "'23:59:59.999999'", "'00:00:00.000001'"},
		{"time_micro_endless", "timestamp", "'infinity'", "'-infinity'"},
		{"time_micro_endless_day", "date", "'infinity'", "'-infinity'"},
		{"time_instant", "timestamptz", "'2025-11-02 01:30:00.000001-04'", "'1980-01-01 00:00:00Z'"},
	},
}

// debeziumForms are ways to set Debezium up. lost starts the names of the columns whose values or types such records do not hold.
var debeziumForms = map[string]struct {
	config map[string]string
	lost   []string
}{
	"default": {},
	"avro":    {},
	"connect": {map[string]string{"time.precision.mode": "connect", "decimal.handling.mode": "double"}, []string{"time_micro", "dec_long"}},
	"iso":     {map[string]string{"time.precision.mode": "isostring", "decimal.handling.mode": "string"}, []string{"time_micro_span", "time_micro_endless"}},
	"micro":   {map[string]string{"time.precision.mode": "microseconds", "value.converter.decimal.format": "NUMERIC"}, nil},
	"nano":    {map[string]string{"time.precision.mode": "nanoseconds"}, nil},
	"bare": {
		map[string]string{"key.converter.schemas.enable": "false", "value.converter.schemas.enable": "false", "value.converter.decimal.format": "NUMERIC"},
		[]string{"time_day", "time_clock", "time_milli", "time_micro", "raw", "dec_long_free"},
	},
}

// TestDebezium has real Debezium publish a snapshot and changes in each form, and cdc apply them to Postgres.
func TestDebezium(t *testing.T) {
	t.Parallel()
	broker, registry := kafkaCluster(t), newSchemaRegistry(t)
	worker, err := sandboxtest.StartDebezium(t.Context(), t.TempDir(), broker, "-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")
	check(t, err)
	t.Cleanup(func() {
		if _ = worker.Wait(); t.Failed() {
			said, _ := os.ReadFile(worker.LogFile)
			t.Logf("%s", said[max(0, len(said)-50000):])
		}
	})
	client, err := kgo.NewClient(kgo.SeedBrokers(broker))
	check(t, err)
	t.Cleanup(client.Close)
	for kind, columns := range debeziumColumns {
		for name, form := range debeziumForms {
			t.Run(kind+"-"+name, func(t *testing.T) {
				t.Parallel()
				server := sandboxtest.Shared(t, sandbox.Spec{Kind: kind})
				from := sources[kind](t)
				prefix, database := sandboxtest.Name("dbz"), strings.Split(from.prefix, ".")[0]
				config := sandboxtest.DebeziumConnector(prefix, server, database)
				config["key.converter"], config["value.converter"] = jsonConverter, jsonConverter
				config["bigint.unsigned.handling.mode"], config["snapshot.locking.mode"] = "precise", "none"
				maps.Copy(config, form.config)
				topic := prefix + "." + from.schema + "."
				from.block = block{"type": "kafka", "properties.bootstrap.servers": broker, "topic": topic + "kinds;" + topic + "pages;" + topic + "visits"}
				if name == "avro" {
					registry.serve(config, from.block)
				}
				// Records without a key stay in order only in one partition.
				for table, partitions := range map[string]int32{"kinds": 3, "pages": 3, "visits": 1} {
					_, err := kadm.NewClient(client).CreateTopic(t.Context(), partitions, 1, nil, topic+table)
					check(t, err)
				}
				p := newPipeline(t, from, sinks["postgres"](t))
				p.followDebezium(kind, columns, form.lost, func() {
					check(t, worker.Call(t.Context(), http.MethodPut, "/connectors/"+prefix+"/config", config))
					t.Cleanup(func() {
						check(t, worker.Call(context.WithoutCancel(t.Context()), http.MethodDelete, "/connectors/"+prefix, nil))
					})
				})
			})
		}
	}
}

const jsonConverter = "org.apache.kafka.connect.json.JsonConverter"

func (p *pipeline) followDebezium(kind string, columns [][4]string, lost []string, start func()) {
	var declared, first, second []string
	for _, c := range columns {
		if !slices.ContainsFunc(lost, func(prefix string) bool { return strings.HasPrefix(c[0], prefix) }) {
			declared, first, second = append(declared, c[0]+" "+c[1]), append(first, c[2]), append(second, c[3])
		}
	}
	fill := func(id int) string {
		return fmt.Sprintf("INSERT INTO kinds VALUES (%d, %s), (%d, %s), (%d%s)",
			id, strings.Join(first, ", "), id+1, strings.Join(second, ", "), id+2, strings.Repeat(", NULL", len(first)))
	}
	p.exec("CREATE TABLE kinds (id INT PRIMARY KEY, "+strings.Join(declared, ", ")+")", fill(1),
		"CREATE TABLE pages (id INT PRIMARY KEY, n INT NOT NULL, body TEXT)")
	if kind == "postgres" {
		p.exec("ALTER TABLE pages ALTER body SET STORAGE EXTERNAL")
	}
	p.exec(insert("pages", 9, func(i int) string { return fmt.Sprintf("%d, 5, '%s'", i, strings.Repeat("long ", 3000)) }))
	p.createVisits(30)
	p.exec("UPDATE visits SET note = 'first' WHERE page = 0") // without a schema, a column needs a value to be known
	// A delete's made-up zero must not pass for a row that the filter had kept out.
	p.transforms = []block{{"source-table": p.source.schema + ".pages", "filter": "n > 0"}}
	start()
	r := p.start()
	r.until("the snapshot arrives", p.diff)
	p.exec(fill(11), "UPDATE kinds SET id = 21 WHERE id = 1", "UPDATE kinds SET big = 7 WHERE id = 2", "DELETE FROM kinds WHERE id = 3",
		"UPDATE pages SET n = 6 WHERE id < 4", "DELETE FROM pages WHERE id = 9",
		fmt.Sprintf(p.source.deleteOne, "visits", "page = 1"), "UPDATE visits SET note = 'seen' WHERE page = 2")
	r.kill()
	wider := map[string]string{"mysql": "MODIFY n BIGINT NOT NULL", "postgres": "ALTER n TYPE bigint"}[kind]
	p.exec("ALTER TABLE pages ADD extra INT, "+wider, "UPDATE pages SET extra = 1, n = 5000000000 WHERE id BETWEEN 3 AND 6")
	r = p.start()
	r.until("the changes arrive", p.diff)
	p.expectEqual()
	check(p.t, p.sink.exec(p.source.schema, "pages", "UPDATE %s SET body = 'lost'"))
	p.expectEqual("--repair", "--yes")
	check(p.t, p.diff())
	r.interrupt()
}

// schemaRegistry stands in for a registry: it takes schemas as Apicurio's client sends them, and gives them out by Confluent's API.
type schemaRegistry struct {
	url     string
	mu      sync.Mutex
	schemas []registeredSchema
}

type registeredSchema struct {
	Schema     string  `json:"schema"`
	References []block `json:"references,omitempty"`
}

func newSchemaRegistry(t *testing.T) *schemaRegistry {
	g, mux := new(schemaRegistry), http.NewServeMux()
	mux.HandleFunc("POST /apis/registry/v2/groups/{group}/artifacts", g.register)
	confluent := func(pattern string, answer func(id int) any) {
		mux.HandleFunc("GET /ccompat"+pattern, func(w http.ResponseWriter, r *http.Request) {
			g.mu.Lock()
			defer g.mu.Unlock()
			id, _ := strconv.Atoi(r.PathValue("id"))
			if name, password, _ := r.BasicAuth(); name != "reader" || password != "s3cret" {
				w.WriteHeader(http.StatusUnauthorized)
			} else if id > len(g.schemas) {
				w.WriteHeader(http.StatusNotFound)
			} else {
				_ = json.NewEncoder(w).Encode(answer(id))
			}
		})
	}
	confluent("/schemas/types", func(int) any { return []string{"AVRO"} })
	confluent("/schemas/ids/{id}", func(id int) any { return g.schemas[id-1] })
	confluent("/subjects/{subject}/versions/{id}", func(id int) any { return g.schemas[id-1] })
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	g.url = server.URL
	return g
}

// register makes a schema's version its id.
func (g *schemaRegistry) register(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	var sent struct {
		Content    string
		References []struct{ ArtifactID, Version, Name string }
	}
	if json.Unmarshal(body, &sent) != nil || sent.Content == "" {
		sent.Content = string(body)
	}
	s := registeredSchema{Schema: sent.Content}
	for _, ref := range sent.References {
		s.References = append(s.References, block{"name": ref.Name, "subject": ref.ArtifactID, "version": json.Number(ref.Version)})
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	id := slices.IndexFunc(g.schemas, func(other registeredSchema) bool { return fmt.Sprint(other) == fmt.Sprint(s) }) + 1
	if id == 0 {
		g.schemas = append(g.schemas, s)
		id = len(g.schemas)
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(block{"id": r.Header.Get("X-Registry-ArtifactId"), "version": fmt.Sprint(id), "globalId": id, "contentId": id, "type": "AVRO"})
}

// serve has a connector write Avro in Confluent's framing, and a source read it.
func (g *schemaRegistry) serve(connector map[string]string, source block) {
	for _, side := range []string{"key.converter", "value.converter"} {
		connector[side] = "io.apicurio.registry.utils.converter.AvroConverter"
		for key, value := range map[string]string{"url": g.url + "/apis/registry/v2", "auto-register": "true", "as-confluent": "true", "headers.enabled": "false"} {
			connector[side+".apicurio.registry."+key] = value
		}
	}
	maps.Copy(source, block{
		"value.format": "debezium-avro-confluent", "debezium-avro-confluent.url": g.url + "/ccompat", "debezium-avro-confluent.basic-auth.user-info": "reader:s3cret",
	})
}
