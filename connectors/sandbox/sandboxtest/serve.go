package sandboxtest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"cdc/connectors/sandbox"
)

// serve runs a program in dir until the test ends, and returns its address once it listens there.
func serve(t testing.TB, dir string, command func(port string) []string) string {
	t.Helper()
	port, err := sandbox.FreePort()
	must(t, err)
	log, err := os.Create(filepath.Join(dir, "server.log"))
	must(t, err)
	defer log.Close()
	args, address := command(strconv.Itoa(port)), fmt.Sprint("127.0.0.1:", port)
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.Env = dir, log, log, append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true")
	must(t, cmd.Start())
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // the test's end kills it
		close(ended)
	}()
	t.Cleanup(func() { <-ended })
	for deadline := time.After(10 * time.Minute); ; {
		if conn, err := net.Dial("tcp", address); err == nil {
			conn.Close()
			return address
		}
		select {
		case <-time.After(100 * time.Millisecond):
			continue
		case <-ended:
		case <-deadline:
		}
		said, _ := os.ReadFile(log.Name())
		t.Fatalf("%s did not start:\n%s", args[0], said[max(0, len(said)-6000):])
	}
}
