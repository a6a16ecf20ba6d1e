package sandboxtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"cdc/connectors/sandbox"
)

// Pooler runs PgBouncer in a pool mode, logging in to a Postgres server as its User, and returns the way there.
func Pooler(t testing.TB, s *sandbox.Server, mode string) *sandbox.Server {
	t.Helper()
	dir, err := os.MkdirTemp("", "pgbouncer") // unlike t.TempDir, it can be opened to the user that pgbouncer becomes
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	must(t, os.Chmod(dir, 0o755))
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program = "/usr/sbin/pgbouncer"
	}
	pooled := *s
	serve(t, dir, func(port string) []string {
		pooled.Port, _ = strconv.Atoi(port)
		config := filepath.Join(dir, "pgbouncer.ini")
		must(t, os.WriteFile(config, fmt.Appendf(nil, "[databases]\n* = host=%s port=%d user=%s password=%s\n"+
			"[pgbouncer]\nlisten_addr = %[1]s\nlisten_port = %[5]s\nunix_socket_dir =\nauth_type = any\npool_mode = %s\n",
			s.Host, s.Port, s.User, s.Password, port, mode), 0o644))
		if os.Geteuid() == 0 {
			return []string{program, config, "--user=nobody"}
		}
		return []string{program, config}
	})
	return &pooled
}
