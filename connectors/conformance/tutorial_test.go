package conformance

import (
	"crypto/md5" //nolint:gosec // the files under test call md5
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"go.yaml.in/yaml/v4"

	"cdc/connectors/sandbox/sandboxtest"
)

// tutorial runs test on a file of the tutorial, with a source and a sink that are here.
// databases lists the MySQL databases that the file names. in gives a text with their names made the test's own.
func tutorial(t *testing.T, number string, databases []string, test func(s *scene, in func(string) string)) {
	text := tutorialFile(t, number)
	kind := "mysql"
	if databases == nil {
		kind = "postgres"
	}
	scenesFrom(t, []string{kind}, func(s *scene) {
		in, _ := s.follow(text, databases)
		test(s, in)
	})
}

func tutorialFile(t *testing.T, number string) []byte {
	paths, _ := filepath.Glob(filepath.Join(root, "..", "shared", "corpus", "tutorial", number+"-*.yaml"))
	if len(paths) == 0 {
		t.Skip("../shared/corpus is not here")
	}
	text, err := os.ReadFile(paths[0])
	check(t, err)
	return text
}

// blocks are the parts of a pipeline file.
type blocks struct {
	Source, Sink, Pipeline block
	Transform, Route       []block
}

func parseBlocks(t *testing.T, text []byte) (file blocks) {
	check(t, yaml.Unmarshal(text, &file))
	return file
}

// follow makes a tutorial's file the scene's, all but the sink block, which it returns.
func (s *scene) follow(text []byte, databases []string) (in func(string) string, sink block) {
	names := map[string]string{"analytics": s.out}
	for _, name := range databases {
		names[name] = sandboxtest.Database(s.t, sandboxtest.MySQL(s.t))
		s.exec(fmt.Sprintf("GRANT SELECT ON %s.* TO %s", names[name], s.source.block["username"]))
	}
	in = func(text string) string {
		return regexp.MustCompile(`\b[a-z]+\.`).ReplaceAllStringFunc(text, func(word string) string {
			if own, ok := names[word[:len(word)-1]]; ok {
				return own + "."
			}
			return word
		})
	}
	file := parseBlocks(s.t, []byte(in(string(text))))
	for _, key := range []string{"hostname", "port", "username", "password"} {
		file.Source[key] = s.source.block[key]
	}
	if databases == nil {
		file.Source["database-name"], file.Source["slot.name"] = s.source.block["slot.name"], s.source.block["slot.name"]
	}
	delete(file.Source, "server-id") // runs of one file share the server
	if target, ok := file.Sink["table.identifier"]; ok {
		s.sink.block["table.identifier"] = target
	}
	delete(file.Pipeline, "name")
	maps.Copy(s.settings, file.Pipeline)
	s.source.block, s.transforms, s.sink.routes = file.Source, file.Transform, file.Route
	return in, file.Sink
}

func md5Of(text string) string { return fmt.Sprintf("%x", md5.Sum([]byte(text))) } //nolint:gosec // as above

const (
	stamps   = "created_at DATETIME DEFAULT '2026-01-02 03:04:05', updated_at DATETIME"
	created  = "2026-01-02 03:04:05"
	updated  = "2026-02-03 04:05:06"
	userRows = "CREATE TABLE users.users (id BIGINT PRIMARY KEY, email VARCHAR(40), name VARCHAR(40), is_test BOOLEAN, " + stamps + ");" +
		"INSERT INTO users.users (id, email, name, is_test) VALUES (1, 'a@example.com', 'Ann', false), (2, 'b@example.com', 'Bo', true)"
)

func TestTutorialMergesOrders(t *testing.T) {
	tutorial(t, "12", []string{"orders"}, func(s *scene, in func(string) string) {
		for _, table := range []string{"orders.orders_live", "orders.orders_archive"} { // the pattern needs the underscore
			s.exec(in("CREATE TABLE "+table+" (id BIGINT PRIMARY KEY, customer_id INT, product_id INT, quantity INT, price DECIMAL(10,2), status VARCHAR(9), "+stamps+")"),
				in("INSERT INTO "+table+" (id, status) VALUES (1, 'NEW'), (2, 'DELETED'), (3, 'NEW')"))
		}
		s.sync()
		s.exec(in("UPDATE orders.orders_live SET status = 'DELETED' WHERE id = 1"), in("UPDATE orders.orders_archive SET status = 'PAID', updated_at = '"+updated+"' WHERE id > 1"))
		s.sync()
		s.expect("orders_unified", "id status event_time", "3 NEW "+created, "1 NEW "+created, "2 PAID "+updated, "3 PAID "+updated)
	})
}

func TestTutorialMasksCards(t *testing.T) {
	tutorial(t, "13", []string{"payments"}, func(s *scene, in func(string) string) {
		s.exec(in("CREATE TABLE payments.transactions (id BIGINT PRIMARY KEY, card_pan VARCHAR(19), amount DECIMAL(10,2), currency CHAR(3), is_test BOOLEAN)"),
			in("INSERT INTO payments.transactions VALUES (42, '4111111111111111', 250.00, 'USD', false), (43, '4111111111111111', 1, 'USD', true)"))
		s.sync()
		s.expect("transactions", "id card_bin card_masked amount currency_code amount_bucket event_id",
			"42 411111 411111******1111 250.00 usd LOW "+md5Of("42|4111111111111111"))
		s.exec(in("UPDATE payments.transactions SET amount = 10000.01"))
		s.sync()
		s.expect("transactions", "id amount_bucket", "42 HIGH")
	})
}

func TestTutorialMergesShards(t *testing.T) {
	tutorial(t, "14", nil, func(s *scene, _ func(string) string) {
		for shard := range 5 {
			s.exec(fmt.Sprintf("CREATE TABLE orders_shard_%[1]d (id bigint PRIMARY KEY, customer_id int, amount numeric(10,2), created_at timestamp);"+
				"INSERT INTO orders_shard_%[1]d (id, amount) VALUES (1, %[1]d)", shard))
		}
		s.sync()
		s.exec("DELETE FROM orders_shard_1", "UPDATE orders_shard_2 SET amount = 9")
		s.sync()
		s.expect("orders_unified", "id shard_id amount", "1 0 0.00", "1 2 9.00", "1 3 3.00")
	})
}

func TestTutorialTwoTables(t *testing.T) {
	tutorial(t, "15", []string{"users", "orders"}, func(s *scene, in func(string) string) {
		s.exec(in(userRows), in("CREATE TABLE orders.orders (id BIGINT PRIMARY KEY, user_id BIGINT, amount DECIMAL(10,2), status VARCHAR(9), "+stamps+")"),
			in("INSERT INTO orders.orders (id, status, updated_at) VALUES (1, 'PAID', '"+updated+"'), (2, 'DELETED', NULL)"))
		s.sync()
		s.expect("users", "id name event_time", "1 Ann "+created)
		s.expect("orders", "id status event_time", "1 PAID "+updated)
	})
}

func TestTutorialHashesEmail(t *testing.T) {
	tutorial(t, "16", []string{"users"}, func(s *scene, in func(string) string) {
		s.exec(in(userRows))
		s.sync()
		s.expectColumns("users", "id email name created_at updated_at email_hash")
		s.expect("users", "id email_hash", "1 "+md5Of("a@example.com"))
	})
}
