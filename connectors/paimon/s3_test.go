//go:build full

package paimon

import (
	"testing"

	"cdc/connectors/conformance/sinktest"
	"cdc/connectors/sandbox/sandboxtest"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

func inS3(t testing.TB) map[string]string {
	server := sandboxtest.MinIO(t)
	return map[string]string{
		optionMetastore: "filesystem", optionWarehouse: "s3://" + sandboxtest.Bucket(t, server) + "/lake", optionPathStyle: "true",
		optionEndpoint: "http://" + server.Addr(), optionAccessKey: server.User, optionSecretKey: server.Password,
	}
}

func TestSinkInS3(t *testing.T) {
	sinktest.Run(t, Sink, func(t *testing.T) sinktest.Place { return sinktest.Place{Options: inS3(t), Sever: sinktest.SeverLease} })
}

func TestCompactionAndExpiryInS3(t *testing.T) {
	r := newRig(t, inS3(t))
	m := newModel(r.create(layouts()[2]))
	for round := range 7 {
		r.commit(m.some(round))
	}
	r.expect(m.Table, m.rows()...)
	r.tidy(m.Table)
}

func TestAPausedRunnerSparesATableThatIsCreatedAgain(t *testing.T) {
	sinktest.Pauses(t, Sink, func(t *testing.T) map[string]string { return onDisk(t) }, true)
}
