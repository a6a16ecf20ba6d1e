package postgres

import (
	"log/slog"
	"strconv"
	"testing"

	"cdc/connectors/conformance/sinktest"
	"cdc/connectors/sandbox"
	"cdc/connectors/sandbox/sandboxtest"
	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// sinkPlace makes a database owned by a plain user whose defaults are all unhelpful.
func sinkPlace(t *testing.T) (user *sandbox.Server, name string, options map[string]string) {
	t.Helper()
	server := sandboxtest.Postgres(t)
	name = sandboxtest.Database(t, server)
	user = sandboxtest.SourceUser(t, server, name)
	for _, setting := range []string{
		"synchronous_commit = off", "TimeZone = 'Asia/Kathmandu'", "DateStyle = 'German'", "extra_float_digits = -3",
		"default_transaction_isolation = serializable",
	} {
		sandboxtest.Exec(t, server, name, "ALTER ROLE "+user.User+" SET "+setting)
	}
	return user, name, map[string]string{
		"hostname": user.Host, "port": strconv.Itoa(user.Port), "username": user.User, "password": user.Password, "database": name,
	}
}

func TestSinkContract(t *testing.T) {
	sinktest.Run(t, Sink, func(t *testing.T) sinktest.Place {
		user, name, options := sinkPlace(t)
		return sinktest.Place{Options: options, Sever: func(t *testing.T, pipeline string) {
			if _, err := sandboxtest.Open(t, user, name).Exec("SELECT pg_terminate_backend(pid)"+holders, ownerLock(pipeline)); err != nil {
				t.Fatal(err)
			}
		}}
	})
}

func TestExactKeys(t *testing.T) {
	user, name, options := sinkPlace(t)
	keys := map[string]bool{"text": true, "varchar(9)": true, "char(9)": false}
	_, err := sandboxtest.Open(t, user, name).Exec("CREATE COLLATION folded (provider = icu, locale = '@colStrength=secondary', deterministic = false)")
	if err == nil {
		keys["text COLLATE folded"] = false
	} else if sqlState(err) != "0A000" { // a server built without ICU has no such collations
		t.Fatal(err)
	}
	values, err := Sink.Options.Values(options)
	if err != nil {
		t.Fatal(err)
	}
	s, err := Sink.Open(t.Context(), connect.Config{Pipeline: "exact", Options: values, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	owner, err := s.Own(t.Context(), "exact")
	if err != nil {
		t.Fatal(err)
	}
	defer owner.Close()
	for declared, want := range keys {
		table := &change.Table{
			ID: change.TableID{Schema: "public", Name: declared}, Key: []int{0},
			Columns: []change.Column{{Name: "id", Type: change.Type{Kind: change.String}}},
		}
		sandboxtest.Exec(t, user, name, "CREATE TABLE "+quoteTable(table.ID)+" (id "+declared+" PRIMARY KEY)")
		tx, err := owner.Begin(t.Context())
		if err == nil {
			err = tx.Write(t.Context(), []connect.Write{{Table: table}})
			tx.Rollback()
		}
		if got := owner.(connect.Exact).ExactKeys(table); err != nil || got != want {
			t.Errorf("a key of %s: exact is %v, want %v (%v)", declared, got, want, err)
		}
	}
}
