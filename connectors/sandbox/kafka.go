package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kgo"
)

const kafkaConfig = "server.properties"

// kafka is one broker that is its own controller. It has no login and no TLS, and its Flags are "--override", "key=value".
var kafka = kind{
	install: "unpack Apache Kafka and put its bin folder on PATH",
	ready: func(ctx context.Context, s *Server) error {
		client, err := kgo.NewClient(kgo.SeedBrokers(s.Addr()))
		if err != nil {
			return err
		}
		defer client.Close()
		return client.Ping(ctx)
	},
	image: func(spec Spec, s *Server) Image {
		env := map[string]string{}
		for key, value := range kafkaSettings(s, ":9092", "localhost:9093") {
			env["KAFKA_"+strings.ToUpper(strings.ReplaceAll(key, ".", "_"))] = value
		}
		return Image{Name: "docker.io/apache/kafka:" + cmp.Or(spec.Version, "4.1.0"), Port: 9092, Env: env}
	},
	program: program{
		name:     "kafka-server-start.sh",
		places:   []string{"/opt/kafka*/bin", "/opt/homebrew/opt/kafka/libexec/bin"},
		shutdown: syscall.SIGTERM, crash: syscall.SIGKILL,
		initialise: formatKafka,
		args:       func(p *process) ([]string, error) { return []string{filepath.Join(p.dir, kafkaConfig)}, nil },
	},
}

func kafkaSettings(s *Server, listener, controller string) map[string]string {
	return map[string]string{
		"node.id": "1", "process.roles": "broker,controller", "num.partitions": "3",
		"listeners":                      "PLAINTEXT://" + listener + ",CONTROLLER://" + controller,
		"advertised.listeners":           "PLAINTEXT://" + s.Addr(),
		"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
		"controller.listener.names":      "CONTROLLER", "controller.quorum.voters": "1@" + controller,

		"offsets.topic.replication.factor": "1", "transaction.state.log.replication.factor": "1",
		"transaction.state.log.min.isr": "1", "transaction.state.log.num.partitions": "1",
	}
}

func formatKafka(ctx context.Context, p *process) error {
	port, err := FreePort()
	if err != nil {
		return err
	}
	config := []byte("log.dirs=" + p.data() + "\n")
	for key, value := range kafkaSettings(p.server, p.server.Addr(), fmt.Sprint(loopback, ":", port)) {
		config = fmt.Appendf(config, "%s=%s\n", key, value)
	}
	path, err := p.write(kafkaConfig, config)
	if err != nil {
		return err
	}
	return p.run(ctx, "kafka-storage.sh", "format", "--cluster-id", "Y2RjLXNhbmRib3gta2Fma2", "--config", path)
}
