package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

// opensearch is one node with no login and no TLS. Its Flags are "-Ekey=value".
var opensearch = kind{
	install: "unpack OpenSearch and put its bin folder on PATH",
	ready:   answersAt("/_cluster/health?wait_for_status=yellow"),
	image: func(spec Spec, _ *Server) Image {
		return Image{Name: "docker.io/opensearchproject/opensearch:" + cmp.Or(spec.Version, "2.19.1"), Port: 9200, Env: map[string]string{
			"discovery.type": "single-node", "DISABLE_SECURITY_PLUGIN": "true", "DISABLE_INSTALL_DEMO_CONFIG": "true",
		}}
	},
	program: program{
		name:        "opensearch",
		places:      []string{"/usr/share/opensearch/bin", "/opt/opensearch*/bin"},
		refusesRoot: true,
		shutdown:    syscall.SIGTERM, crash: syscall.SIGKILL,
		initialise: configureOpenSearch,
		args:       func(*process) ([]string, error) { return nil, nil },
	},
}

// configureOpenSearch gives the server a configuration folder of its own, since it writes there.
func configureOpenSearch(_ context.Context, p *process) error {
	const folder = "config"
	config := filepath.Join(p.dir, folder)
	if err := os.Mkdir(config, 0o700); err != nil {
		return err
	}
	p.env = []string{"OPENSEARCH_PATH_CONF=" + config, "OPENSEARCH_TMPDIR=" + p.dir}
	settings := fmt.Sprintf(`discovery.type: single-node
network.host: %s
http.port: %d
transport.port: 0
path.data: %s
path.logs: %s
cluster.max_shards_per_node: 10000
cluster.routing.allocation.disk.threshold_enabled: false
`, loopback, p.server.Port, strconv.Quote(p.data()), strconv.Quote(filepath.Join(p.dir, "logs")))
	for name, content := range map[string]string{
		"opensearch.yml": settings,
		"jvm.options":    "-Xms768m\n-Xmx768m\n-XX:+UseSerialGC\n-XX:TieredStopAtLevel=1\n-Djava.io.tmpdir=${OPENSEARCH_TMPDIR}\n18-23:-Djava.security.manager=allow\n",
		"log4j2.properties": "appender.out.type = Console\nappender.out.name = out\n" +
			"rootLogger.level = warn\nrootLogger.appenderRef.out.ref = out\n",
	} {
		if _, err := p.write(filepath.Join(folder, name), []byte(content)); err != nil {
			return err
		}
	}
	return p.own(config)
}
