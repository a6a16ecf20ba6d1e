package sandboxtest

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"cdc/connectors/sandbox"
)

//go:embed testdata/Metastore.java testdata/RestCatalog.java
var launchers embed.FS

var lightJVM = []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx1g"}

func serveJava(t testing.TB, class string, artifacts ...string) string {
	t.Helper()
	dir, jars := t.TempDir(), Jars(t, artifacts...)
	source, err := launchers.ReadFile("testdata/" + class + ".java")
	must(t, err)
	path := filepath.Join(dir, class+".java")
	must(t, os.WriteFile(path, source, 0o600))
	must(t, run(t.Context(), "javac", "-J"+lightJVM[0], "-proc:none", "-Xlint:all,-path,-classfile", "-Werror", "-cp", jars, path))
	return serve(t, dir, func(port string) []string {
		return slices.Concat([]string{"java"}, lightJVM, []string{"-cp", dir + ":" + jars, class, port})
	})
}

// HiveMetastore starts Hive's metastore and returns its thrift:// address. It takes any s3:// location on trust.
func HiveMetastore(t testing.TB) string {
	return "thrift://" + serveJava(t, "Metastore", "org.apache.hive:hive-standalone-metastore:3.1.3",
		"org.apache.hadoop:hadoop-common:3.1.0", "org.apache.hadoop:hadoop-mapreduce-client-core:3.1.0")
}

// IcebergREST starts Iceberg's reference REST catalog, with a warehouse on disk, and returns its URL.
func IcebergREST(t testing.TB) string {
	return "http://" + serveJava(t, "RestCatalog", "org.apache.iceberg:iceberg-core:1.8.1", "org.apache.iceberg:iceberg-core:1.8.1:tests",
		"org.apache.iceberg:iceberg-api:1.8.1", "org.apache.hadoop:hadoop-client-api:3.4.1", "org.apache.hadoop:hadoop-client-runtime:3.4.1",
		"org.eclipse.jetty:jetty-servlet:11.0.24", "org.xerial:sqlite-jdbc:3.49.1.0", "org.slf4j:slf4j-nop:2.0.16")
}

// Glue starts moto's imitation of AWS Glue, and returns its URL.
func Glue(t testing.TB) string {
	python := Python(t, "moto[glue]==5.1.14", "flask==3.1.2", "flask-cors==6.0.1")
	return "http://" + serve(t, t.TempDir(), func(port string) []string {
		return []string{python, "-m", "moto.server", "-H", "127.0.0.1", "-p", port}
	})
}

// Trino is a server whose catalog "lake" has the Iceberg tables of a metastore.
type Trino struct{ url string }

// StartTrino starts one that reads local files and a MinIO.
func StartTrino(t testing.TB, metastore string, minio *sandbox.Server) *Trino {
	t.Helper()
	prefix := cached(t, "trino", []string{"434"}, func(dir string) error { return conda(t.Context(), filepath.Join(dir, "env"), "trino-server=434") })
	home, dir := filepath.Join(prefix, "env", "opt", "trino-server"), t.TempDir()
	write := func(name string, settings ...string) {
		must(t, os.WriteFile(filepath.Join(dir, "etc", name), []byte(strings.Join(settings, "\n")), 0o600))
	}
	must(t, errors.Join(os.MkdirAll(filepath.Join(dir, "etc", "catalog"), 0o700), os.Mkdir(filepath.Join(dir, "plugin"), 0o700),
		os.Symlink(filepath.Join(home, "plugin", "iceberg"), filepath.Join(dir, "plugin", "iceberg"))))
	write("catalog/lake.properties", "connector.name=iceberg", "hive.metastore.uri="+metastore, "hive.metastore-timeout=2m",
		"iceberg.register-table-procedure.enabled=true", "iceberg.expire_snapshots.min-retention=0s", "iceberg.remove_orphan_files.min-retention=0s",
		"hive.s3.endpoint=http://"+minio.Addr(), "hive.s3.region=us-east-1", "hive.s3.path-style-access=true",
		"hive.s3.aws-access-key="+minio.User, "hive.s3.aws-secret-key="+minio.Password)
	trino := &Trino{"http://" + serve(t, dir, func(port string) []string {
		write("config.properties", "node.environment=test", "node.bind-ip=127.0.0.1", "node.internal-address=127.0.0.1", "coordinator=true", "task.concurrency=1",
			"http-server.http.port="+port, "http-server.log.enabled=false", "discovery.uri=http://127.0.0.1:"+port, "plugin.dir="+filepath.Join(dir, "plugin"))
		return []string{
			filepath.Join(prefix, "env", "lib", "jvm", "bin", "java"), lightJVM[0], "-Xmx2g", "-Djdk.attach.allowAttachSelf=true", "-Duser.timezone=UTC",
			"-Dconfig=etc/config.properties", "-cp", filepath.Join(home, "lib", "*"), "io.trino.server.TrinoServer",
		}
	})}
	for deadline := time.Now().Add(10 * time.Minute); ; time.Sleep(500 * time.Millisecond) {
		_, err := trino.Query(t.Context(), "SHOW SCHEMAS FROM lake")
		if err == nil || time.Now().After(deadline) {
			must(t, err)
			return trino
		}
	}
}

// Result is what a query returned. Numbers are json.Number.
type Result struct {
	Columns []struct{ Name, Type string }
	Data    [][]any
}

// Query runs a statement to its end.
func (tr *Trino) Query(ctx context.Context, statement string) (all Result, _ error) {
	for method, url := http.MethodPost, tr.url+"/v1/statement"; url != ""; method, statement = http.MethodGet, "" {
		request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(statement))
		if err != nil {
			return all, err
		}
		request.Header.Set("X-Trino-User", "test")
		reply, err := http.DefaultClient.Do(request)
		if err != nil {
			return all, err
		}
		var page struct {
			Result
			NextURI string
			Error   *struct{ Message string }
		}
		decoder := json.NewDecoder(reply.Body)
		decoder.UseNumber()
		if err := errors.Join(decoder.Decode(&page), reply.Body.Close()); err != nil {
			return all, fmt.Errorf("%s: %w", reply.Status, err)
		}
		if page.Error != nil {
			return all, errors.New(page.Error.Message)
		}
		if url, all.Data = page.NextURI, append(all.Data, page.Data...); page.Columns != nil {
			all.Columns = page.Columns
		}
	}
	return all, nil
}
