package oracle_test

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// findings returns what opening the source and its preflight say.
func (r *rig) findings() (text string) {
	source, err := r.open()
	var problems []*connect.Problem
	if err == nil {
		problems, err = source.Check(r.patient(), "")
	}
	if p, ok := errors.AsType[*connect.Problem](err); ok {
		problems = append(problems, p)
	} else if err != nil {
		return err.Error()
	}
	for _, p := range problems {
		text += fmt.Sprintf("%s: %s\n", p.Rule, p)
	}
	return text
}

func (r *rig) finds(want ...string) {
	r.Helper()
	got := r.findings()
	for _, w := range want {
		if !strings.Contains(got, r.sql(w)) {
			r.Errorf("%q is not in %q", w, got)
		}
	}
	if len(want) == 0 && got != "" || strings.Contains(got, r.options["password"]) {
		r.Errorf("found %q", got)
	}
}

func TestTableChecks(t *testing.T) {
	r := newRig(t)
	r.items(1)
	r.finds()
	r.exec("CREATE TABLE S.BARE (ID NUMBER(9) PRIMARY KEY) NOLOGGING", "CREATE TABLE S.FILES (F BFILE, "+logged+")",
		"CREATE TABLE S.BAG (C CLOB, A_NAME_OF_MORE_THAN_THIRTY_BYTES NUMBER(9), SUPPLEMENTAL LOG DATA (PRIMARY KEY) COLUMNS)")
	r.finds("supplemental-logging: S.BARE", `"BARE" ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS;`, "supplemental-logging: S.BAG", "unlogged-table: S.BARE",
		"column-type: column F of S.FILES has the type BFILE", "copied-on-change: S.BAG has a name", "copied-on-change: S.BAG has large values")
}

func TestWhatForcesLogging(t *testing.T) {
	r := standIn(t)
	r.items(1)
	r.db.locked(func() { r.db.tables[0].unloggedPartition = true })
	for mode, want := range map[string][]string{"NO": {"unlogged-table: S.T"}, "STANDBY NOLOGGING FOR LOAD PERFORMANCE": {"unlogged-table: S.T"}, "YES": nil} {
		r.db.locked(func() { r.db.settings["FORCE_LOGGING"] = mode })
		r.finds(want...)
	}
}

func TestServerChecks(t *testing.T) {
	type pairs = map[string]string
	for name, test := range map[string]struct {
		options, settings pairs
		denied            string
		want              []string
	}{
		"root and pdb.name": {options: pairs{"database": "ORCL", "debezium.database.pdb.name": "pdb1"}},
		"no containers":     {options: pairs{"database": "ORCL", "username": "cdc"}, settings: pairs{"CDB": "NO"}},
		"root alone":        {options: pairs{"database": "ORCL"}, want: []string{"database: the service is the root"}},
		"wrong container":   {options: pairs{"debezium.database.pdb.name": "PDB9"}, want: []string{"database: the server has no pluggable database PDB9"}},
		"local user":        {options: pairs{"username": "cdc"}, want: []string{"grants: ", "common user"}},
		"wrong service":     {options: pairs{"database": "NONE"}, want: []string{"ORA-12514"}},
		"wrong password":    {options: pairs{"password": "not-this-one"}, want: []string{"login: ", "ORA-01017"}},
		"no archiving":      {settings: pairs{"LOG_MODE": "NOARCHIVELOG"}, want: []string{"archive-log: "}},
		"no logging":        {settings: pairs{"SUPPLEMENTAL_LOG_DATA_MIN": "NO"}, want: []string{"ALTER DATABASE ADD SUPPLEMENTAL LOG DATA;"}},
		"standby":           {settings: pairs{"DATABASE_ROLE": "PHYSICAL STANDBY"}, want: []string{"standby: "}},
		"no views":          {denied: "V$DATABASE", want: []string{"grants: ", "SELECT_CATALOG_ROLE"}},
		"no package":        {denied: "DBMS_LOGMNR", want: []string{"grants: ", "EXECUTE_CATALOG_ROLE"}},
		"no mining":         {denied: "LOGMINING", want: []string{"grants: ", `TO "C##CDC" CONTAINER=ALL;`}},
		"no flashback":      {denied: "FLASHBACK", want: []string{"GRANT SELECT, FLASHBACK ON "}},
	} {
		t.Run(name, func(t *testing.T) {
			r := standIn(t)
			r.items(1)
			maps.Copy(r.options, test.options)
			r.db.locked(func() {
				r.db.denied[test.denied] = true
				for key, value := range test.settings {
					r.db.settings[key] = value
				}
			})
			if r.finds(test.want...); test.want == nil {
				r.start()
				r.exec("INSERT INTO S.T VALUES (2, 'new')")
				r.catchUp()
				r.equal("T", "ID, V")
			}
		})
	}
}

func TestOptions(t *testing.T) {
	r := standIn(t)
	for _, test := range [][3]string{
		{"debezium.database.connection.adapter", "xstream", "GoldenGate license"},
		{"database", "PDB1)(SID=X", "may hold only"},
		{"jdbc.url", "jdbc:oracle:thin:scott/tiger@127.0.0.1:1/X", "username and password"},
		{"jdbc.url", "jdbc:oracle:thin:@tcps://127.0.0.1:1/X?wallet_location=/w", "no parameters"},
		{"jdbc.url", "jdbc:oracle:thin:@(DESCRIPTION=(SECURITY=(SSL_SERVER_CERT_DN=x)))", "SECURITY"},
		{"debezium.database.oracle.net.encryption_client", "REQUIRED", "cannot insist"},
	} {
		r.options[test[0]] = test[1]
		if err := r.parse().Err(); !strings.Contains(fmt.Sprint(err), test[2]) || strings.Contains(err.Error(), "tiger") {
			t.Errorf("%s: %v", test[0], err)
		}
		delete(r.options, test[0])
		r.options["database"] = pdb
	}
	port := r.options["port"]
	r.options["database"] = "UNUSED"
	for _, address := range []string{
		"127.0.0.1:%s:PDB1", "//127.0.0.1:%s/PDB1", "tcp://127.0.0.1:%s/PDB1", "(DESCRIPTION=(ADDRESS=(PROTOCOL=TCP)(HOST=127.0.0.1)(PORT=%s))(CONNECT_DATA=(SERVICE_NAME=PDB1)))",
	} {
		r.options["jdbc.url"] = "jdbc:oracle:thin:@" + fmt.Sprintf(address, port)
		r.finds()
	}
}

func TestTLS(t *testing.T) {
	r := standIn(t)
	web := httptest.NewTLSServer(nil) // only for its certificate
	web.Close()
	secure := newDatabase(t, &tls.Config{Certificates: web.TLS.Certificates})
	r.options["jdbc.url"] = fmt.Sprintf("jdbc:oracle:thin:@tcps://127.0.0.1:%d/PDB1", secure.port)
	r.finds("tls: ")
	r.options["ssl.ca"] = filepath.Join(r.dir, "ca.pem")
	r.check(os.WriteFile(r.options["ssl.ca"], pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw}), 0o600))
	r.finds()
	r.options["jdbc.url"] = fmt.Sprintf("jdbc:oracle:thin:@//127.0.0.1:%d/PDB1", r.db.port)
	r.finds("not tcps")
	delete(r.options, "jdbc.url")
	r.options["port"] = fmt.Sprint(secure.port)
	r.finds()
}

func TestReadsThatFail(t *testing.T) {
	r := standIn(t)
	r.items(1200)
	source := must(r.open())
	q := connect.Query{Table: must(source.Tables(r.patient()))[0]}
	read := func(ctx context.Context, atSecondFetch func()) (rows change.Rows, err error) {
		fetches := 0
		r.onStatement(func(sql string) {
			if strings.HasPrefix(sql, `FETCH SELECT "ID"`) {
				if fetches++; fetches == 2 {
					atSecondFetch()
				}
			}
		})
		err = source.Read(ctx, q, &rows, nil)
		return rows, err
	}
	r.exec("ALTER TABLE S.T ADD " + logged) // the first attempt then gets ORA-01466
	if rows, err := read(r.patient(), func() {}); err != nil || rows.Len() != 1200 {
		t.Fatal(rows.Len(), err)
	}
	if _, err := read(r.patient(), func() { r.db.undoFrom = r.db.scn + 1 }); !strings.Contains(fmt.Sprint(err), "UNDO_RETENTION") || !strings.Contains(err.Error(), "ORA-01555") {
		t.Error(err)
	}
	ctx, cancel := context.WithCancel(r.patient())
	if _, err := read(ctx, cancel); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
	if _, err := read(r.patient(), func() { r.db.tables[0].columns[1].name = "W" }); !errors.Is(err, connect.ErrSchemaMoved) {
		t.Error(err)
	}
	r.exec("DROP TABLE S.T PURGE")
	if _, err := read(r.patient(), func() {}); !errors.Is(err, connect.ErrSchemaMoved) {
		t.Error(err)
	}
}

func TestKeysThatNoRowCanHave(t *testing.T) {
	r := newRig(t)
	r.exec("CREATE TABLE S.T (A CHAR(2), B NUMBER(4,1), PRIMARY KEY (A, B), "+logged+")", "INSERT INTO S.T SELECT 'ab', LEVEL FROM DUAL CONNECT BY LEVEL <= 600")
	source := must(r.open())
	key := func(a, b string) change.Row { return change.NewRow(change.StringValue(a), change.StringValue(b)) }
	keys := []change.Row{key("abc", "1.0"), key("ab", "NaN"), key("ab", "1.05"), key("\xff", "1.0"), change.NewRow(change.Value{}, change.Value{})}
	for i := 2; i < 1200; i++ {
		keys = append(keys, key("ab", fmt.Sprint(i, ".0")))
	}
	var rows change.Rows
	r.check(source.Read(r.patient(), connect.Query{Table: must(source.Tables(r.patient()))[0], Keys: keys}, &rows, nil))
	if rows.Len() != 599 {
		t.Error(rows.Len())
	}
}

func TestLatestOffset(t *testing.T) {
	r := newRig(t)
	r.items(3)
	r.options["scan.startup.mode"], r.options["schema-name"], r.options["tables"] = "latest-offset", r.schema, "T"
	r.start()
	r.exec("INSERT INTO S.T VALUES (4, 'new')")
	r.catchUp()
	r.same("T", r.sink("T", "ID"), []string{"4"})
}

func TestMisspeltEntryOfTables(t *testing.T) {
	r := newRig(t)
	r.items(1)
	r.options["schema-name"], r.options["tables"] = strings.ToLower(r.schema), `\.*`
	r.finds()
	r.options["tables"] += ", odrers"
	r.finds(`no-tables: the entry "odrers"`)
}
