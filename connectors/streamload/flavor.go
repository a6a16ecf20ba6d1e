// Package streamload is the sink that Doris and StarRocks share: rows go in by
// Stream Load over HTTP, and everything else by the MySQL protocol.
package streamload

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"cdc/connectors/sqlsink"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/spec"
)

// Flavor is all that tells one server from the other.
type Flavor struct {
	Title string
	// Version is a query whose answer holds the server's version, which must be at least Oldest.
	Version string
	Oldest  [3]int
	// Lacks, if set, finds what a server with that answer cannot do to tables created with the properties.
	Lacks func(version string, properties map[string]string) *connect.Problem
	// Session holds the variables to set on each connection.
	Session map[string]string

	// The names that the server holds.
	Databases, Tables, Columns Names

	// Model is the word before KEY in a table whose loads replace rows, and Mark is the COLUMN_KEY of such a key.
	Model, Mark string
	// Sequenced, if set, matches the SHOW CREATE TABLE of a table in which a column decides whether a row replaces another.
	Sequenced *regexp.Regexp
	// Buckets follows the distribution of a created table, and Properties are set on each.
	Buckets    string
	Properties map[string]string
	// Varchar is the most bytes of a VARCHAR, and Text the type of longer text.
	Varchar int
	Text    string
	// Fractions says that DATETIME takes a precision. Otherwise it always holds microseconds.
	Fractions   bool
	DecimalKeys bool
	// RoundsDoubles says that some versions print a DOUBLE with 16 digits, where it takes 17.
	RoundsDoubles bool
	// These follow ALTER TABLE and its name.
	RenameColumn, Comment, Swap string

	// Sign is the field of a row that is 1 to delete its key.
	Sign string
	// Array says that a body is one JSON array, and not an object a line.
	Array bool
	// Headers describe a body. columns, if not empty, lists the only ones that the load sets.
	Headers func(columns string) map[string]string
	// Prepare sends a load and leaves it precommitted. It returns the reply that counts the rows.
	Prepare func(context.Context, *Client, Load) (*Reply, error)
	// Decide commits or aborts a load.
	Decide func(ctx context.Context, c *Client, t Ticket, commit bool) error

	// Read reads the options that are particular to the server.
	Read func(spec.Values) Settings
}

// Names is a rule for names.
type Names struct {
	Pattern *regexp.Regexp
	// Longest is in characters. As a count in Pattern it would take every command milliseconds to compile.
	Longest int
	Rule    string
}

func (n Names) allow(name string) bool {
	return utf8.RuneCountInString(name) <= n.Longest && n.Pattern.MatchString(name)
}

// Settings are a sink's options, under common names.
type Settings struct {
	// Frontends are HTTP addresses, from the option FrontendsKey. Backends, if any, take the loads in their place.
	Frontends, Backends []string
	FrontendsKey        string
	// Buckets replaces Flavor.Buckets unless it is zero.
	Buckets                    int64
	Connect, Continue, Silence time.Duration
	// Alter is the longest wait for a schema change.
	Alter time.Duration
	// Loads is how many run at once.
	Loads int
	// TextBytes and KeyBytes are the server's limits on a value of Flavor.Text and on a key; zero is none.
	TextBytes, KeyBytes int
	KeepDeleted         bool
}

// Kind completes a sink's description.
func (f *Flavor) Kind(kind connect.SinkKind) connect.SinkKind {
	kind.Abilities = connect.Abilities{Interval: true, FoldsCase: true}
	kind.Open, kind.Name, kind.Declare = f.open, f.name, f.declare
	kind.Statements = func(s connect.Step) []string { return sqlsink.Shown(f.show(s)) }
	return kind
}

func (f *Flavor) name(id change.TableID) (string, error) {
	switch {
	case id.Schema == "":
		return "", fmt.Errorf("%s needs a database for each table", f.Title)
	case id.Schema == ledgerTable.Schema:
		return "", fmt.Errorf("the database %s is for checkpoints", id.Schema)
	case !f.Databases.allow(id.Schema):
		return "", fmt.Errorf("the name of a database in %s %s", f.Title, f.Databases.Rule)
	case !f.Tables.allow(id.Name):
		return "", fmt.Errorf("the name of a table in %s %s", f.Title, f.Tables.Rule)
	}
	return qualified(id), nil
}

// quote needs no escape for the names that Flavor allows. The doubling is for those that a server reports.
func quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func qualified(id change.TableID) string { return quote(id.Schema) + "." + quote(id.Name) }

var escapes = strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\x00", `\0`, "\n", `\n`, "\r", `\r`)

func literal(text string) string { return "'" + escapes.Replace(text) + "'" }

func join[T any](items []T, separator string, spell func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = spell(item)
	}
	return strings.Join(parts, separator)
}
