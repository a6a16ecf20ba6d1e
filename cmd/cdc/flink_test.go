package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"cdc/connectors/sandbox"
	"cdc/connectors/sandbox/sandboxtest"
)

// TestFlinkHandOver follows the commands around --resume. A script stands in for Flink CDC, which pipeline/flink's tests run.
func TestFlinkHandOver(t *testing.T) {
	t.Parallel()
	const id = "0123456789abcdef0123456789abcdef"
	s, dir := sandboxtest.New(t, sandbox.Spec{Kind: "mysql"}), t.TempDir()
	sandboxtest.Exec(t, s, "", "CREATE DATABASE shop; CREATE TABLE shop.t (id INT PRIMARY KEY); INSERT INTO shop.t VALUES (1)")
	for name, content := range map[string]string{
		"bin/flink-cdc.sh": "#!/bin/sh\ncat \"$1\" >submitted.yaml\necho 'Job ID: " + id + "'\n",
		"p.yaml": fmt.Sprintf("source: {type: mysql, hostname: %s, port: %d, username: root, password: '${DB_PASSWORD}', tables: shop.t}\n"+
			"sink: {type: iceberg, warehouse: %s/lake}\npipeline: {name: p}\n", s.Host, s.Port, dir),
	} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	step := func(args string, code int, want string) {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), "cdc", strings.Fields(args)...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "DB_PASSWORD="+s.Password, "FLINK_CDC_HOME="+dir, "FLINK_HOME="+dir)
		out, _ := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != code || !strings.Contains(string(out), want) || strings.Contains(string(out), s.Password) {
			t.Fatalf("cdc %s: want exit %d and %q, got %d:\n%s", args, code, want, cmd.ProcessState.ExitCode(), out)
		}
	}
	step("flink export p.yaml --resume", 2, "no checkpoint")
	step("run p.yaml --until-caught-up", 0, "")
	step("flink submit p.yaml", 2, "pass --resume")
	step("flink submit p.yaml --resume", 0, id)
	if submitted, _ := os.ReadFile(filepath.Join(dir, "submitted.yaml")); !strings.Contains(string(submitted), s.Password) || !strings.Contains(string(submitted), "specific-offset.pos") {
		t.Errorf("Flink CDC was given:\n%s", submitted)
	}
	for _, refused := range []string{"run p.yaml", "run p.yaml --standby --adopt", "backfill p.yaml t --yes"} {
		step(refused, 2, "handed over")
	}
	step("flink submit p.yaml --resume", 2, "handed over before")
	step("flink submit p.yaml -s /savepoint", 0, id)
	step("flink export p.yaml --resume", 2, "would repeat every change")
	step("flink submit p.yaml", 2, "copies every table again")
	step("flink export p.yaml --resume --yes", 0, "scan.startup.mode: specific-offset")
	step("status p.yaml", 0, "handed over to Flink")
	step("plan p.yaml", 1, "the run would not start: pipeline")
	step("reconcile p.yaml", 0, "")
	sandboxtest.Exec(t, s, "", "INSERT INTO shop.t VALUES (2)")
	step("reconcile p.yaml --repair --yes --wait 1s", 2, "handed over")
	step("flink recall p.yaml", 2, "--yes")
	step("flink recall p.yaml --yes --never-ran", 0, "recalled")
	step("run p.yaml --until-caught-up", 0, "0 rows copied, 1 change")
	step("flink export p.yaml --resume", 0, "handed over at")
	step("flink recall p.yaml --yes", 0, "--resnapshot")
	step("run p.yaml --until-caught-up --resnapshot", 0, "2 rows copied, 0 changes")
}
