package kafka

import (
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
)

// owning opens a sink that has the table items, and takes its pipeline.
func owning(t *testing.T, cfg connect.Config) *owner {
	o, err := open(t, cfg).Own(t.Context(), cfg.Pipeline)
	must(t, err)
	must(t, o.Alter(t.Context(), []connect.Step{{Kind: connect.CreateTable, Table: items}}))
	return o.(*owner)
}

func inserts(from, to int64) connect.Write {
	w := connect.Write{Table: items}
	for id := from; id < to; id++ {
		w.Events = append(w.Events, connect.Change{Op: change.Insert, After: item(id, 0)})
	}
	return w
}

func head(value string) []connect.Record {
	return []connect.Record{{Key: "head", Value: []byte(value)}}
}

// published returns the committed records of a topic.
func published(t *testing.T, c cluster, topic string) (all []*kgo.Record) {
	parts, err := c.partitions(t.Context(), topic)
	must(t, err)
	for _, p := range parts {
		must(t, c.scan(t.Context(), p, new(int64), true, func(r *kgo.Record) error {
			all = append(all, r)
			return nil
		}))
	}
	return all
}

func TestUnknownCommitOutcomeIsSettledByTheNextOwner(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		guarantee   string
		atLeastOnce bool
		visible     int
	}{"default": {"", false, 5}, "by mode": {"", true, 10}, "by option": {"at-least-once", false, 10}, "option wins": {exactlyOnce, true, 5}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			brokers, options := fake(t), block{}
			if c.guarantee != "" {
				options[optionGuarantee] = c.guarantee
			}
			cfg := config(t, brokers.ListenAddrs()[0], options)
			cfg.AtLeastOnce = c.atLeastOnce
			first := owning(t, cfg)
			must(t, first.commit(t.Context(), head("5"), inserts(0, 5)))
			brokers.ControlKey(int16(kmsg.EndTxn), func(req kmsg.Request) (kmsg.Response, error, bool) {
				resp := req.ResponseKind().(*kmsg.EndTxnResponse)
				resp.ErrorCode = kerr.UnknownServerError.Code
				return resp, nil, true
			})
			if err := first.commit(t.Context(), head("10"), inserts(5, 10)); err == nil || errors.Is(err, connect.ErrFenced) || errors.As(err, new(*connect.Problem)) {
				t.Fatalf("got %v, want a passing fault", err)
			}
			first.Close()

			next := owning(t, cfg)
			defer next.Close()
			records, err := next.Records(t.Context(), cfg.Pipeline, "")
			must(t, err)
			if got := len(published(t, next.cluster, "shop.items")); got != c.visible || string(records["head"]) != "5" {
				t.Errorf("%d records are visible with checkpoint %s, want %d with 5", got, records["head"], c.visible)
			}
		})
	}
}

func TestHugeTransactionThatTimesOutIsExplained(t *testing.T) {
	t.Parallel()
	o := owning(t, config(t, fake(t).ListenAddrs()[0], block{optionTimeout: "200"}))
	defer o.Close()
	tx, err := o.Begin(t.Context())
	must(t, err)
	defer tx.Rollback()
	for id, began := int64(0), time.Now(); err == nil && time.Since(began) < time.Minute; id++ {
		time.Sleep(50 * time.Millisecond)
		err = tx.Write(t.Context(), []connect.Write{inserts(id, id+1)})
	}
	if problem, ok := errors.AsType[*connect.Problem](err); !ok || problem.Option != optionTimeout {
		t.Fatalf("got %v", err)
	}
}

func TestTopicsPartitionsAndHeaders(t *testing.T) {
	t.Parallel()
	for strategy, want := range map[string]int{"hash-by-key": 4, "all-to-zero": 1} {
		o := owning(t, config(t, fake(t).ListenAddrs()[0], block{
			optionMapping: `other.\.*:no;shop.item\.*:stock`, optionPartitions: "4", optionStrategy: strategy,
			optionTableHeaders: "true", optionHeaders: "origin:https://shop",
		}))
		must(t, o.commit(t.Context(), nil, inserts(0, 100)))
		used, headers := map[int32]bool{}, ""
		for _, r := range published(t, o.cluster, "stock") {
			used[r.Partition], headers = true, ""
			for _, h := range r.Headers {
				headers += h.Key + "=" + string(h.Value) + " "
			}
		}
		if o.Close(); len(used) != want || headers != "namespace= schemaName=shop tableName=items origin=https://shop " {
			t.Errorf("%s: %d partitions, headers %s", strategy, len(used), headers)
		}
	}
}

func TestEveryFormatFoldsAndIsTruncated(t *testing.T) {
	t.Parallel()
	for _, options := range []block{{optionValueFormat: canalJSON, optionKeyFormat: "csv"}, {optionWithSchema: "true"}, {optionEnvelope: "debezium", optionWithSchema: "true"}} {
		o := owning(t, config(t, fake(t).ListenAddrs()[0], options))
		w := inserts(0, 20000)
		w.Events = append(w.Events, connect.Change{Op: change.Delete, Before: item(1, 0)}, connect.Change{Op: change.Update, Before: item(0, 0), After: item(-1, 9)})
		must(t, o.commit(t.Context(), nil, w))
		var rows change.Rows
		if must(t, o.Read(t.Context(), connect.Query{Table: items}, &rows, nil)); rows.Len() != 19999 || rows.At(0).At(1).N != 9 {
			t.Errorf("%v: %d rows", options, rows.Len())
		}
		must(t, o.Alter(t.Context(), []connect.Step{{Kind: connect.Clear, Table: items}}))
		rows.Reset()
		if must(t, o.Read(t.Context(), connect.Query{Table: items}, &rows, nil)); rows.Len() > 0 {
			t.Errorf("%v: %d rows after a truncate", options, rows.Len())
		}
		o.Close()
	}
}

func TestClearRepeatsOldValuesOnlyIfToldTo(t *testing.T) {
	t.Parallel()
	for whole, want := range map[bool]string{false: `{"before":{"id":7},`, true: `{"before":{"id":7,"qty":0},`} {
		o := owning(t, config(t, fake(t).ListenAddrs()[0], nil))
		must(t, o.commit(t.Context(), nil, inserts(7, 8)))
		must(t, o.Alter(t.Context(), []connect.Step{{Kind: connect.Clear, Table: items, Whole: whole}}))
		if got := published(t, o.cluster, "shop.items"); len(got) != 2 || !strings.HasPrefix(string(got[1].Value), want) {
			t.Errorf("got %d records, the last %s; want %s", len(got), got[len(got)-1].Value, want)
		}
		o.Close()
	}
}

func TestOptionsThatOthersOverrideAreNamed(t *testing.T) {
	t.Parallel()
	address := fake(t).ListenAddrs()[0]
	for key, options := range map[string]block{
		"":                         {optionTopic: "t", debeziumJSON + optionStandard: "ISO-8601", optionWithSchema: "true"},
		optionMapping:              {optionTopic: "t", optionMapping: "a.b:c"},
		optionWithSchema:           {optionValueFormat: canalJSON, optionWithSchema: "true"},
		canalJSON + optionStandard: {canalJSON + optionStandard: "ISO-8601"},
	} {
		problems, err := open(t, config(t, address, options)).Check(t.Context())
		got := ""
		for _, p := range problems {
			got += p.Option
		}
		if err != nil || got != key {
			t.Errorf("%v: got %q, %v", options, got, err)
		}
	}
	if problems, err := topicWith(t, block{optionGroup: "g"}).Check(t.Context(), ""); err != nil || len(problems) != 1 || !problems[0].Warning {
		t.Errorf("a source's unused group gives %v, %v", problems, err)
	}
}

func TestTLSAndSASL(t *testing.T) {
	t.Parallel()
	web := httptest.NewTLSServer(nil) // only for its certificate
	web.Close()
	brokers := fake(t, kfake.TLS(&tls.Config{Certificates: web.TLS.Certificates}), kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "cdc", `se"cret`))
	good := block{
		optionProtocol: "SASL_SSL", optionMechanism: "SCRAM-SHA-512",
		optionJAAS:     `org.apache.kafka.common.security.scram.ScramLoginModule required username="cdc" password="se\"cret";`,
		optionTrustPEM: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw})),
	}
	with := func(edit func(block)) connect.Config {
		options := maps.Clone(good)
		edit(options)
		return config(t, brokers.ListenAddrs()[0], options)
	}
	o := owning(t, with(func(block) {}))
	must(t, o.commit(t.Context(), head("1"), inserts(0, 1)))
	o.Close()
	open(t, with(func(b block) { b[optionIdentify] = "" }))

	for want, edit := range map[string]func(block){
		"name the broker's authority": func(b block) { delete(b, optionTrustPEM) },
		"certificate":                 func(b block) { b[optionIdentify] = ""; delete(b, optionTrustPEM) },
		"no PEM":                      func(b block) { b[optionTrustPEM] = "binary" },
		"has no TLS":                  func(b block) { b[optionProtocol] = "SASL_PLAINTEXT" },
		"has no SASL":                 func(b block) { b[optionProtocol] = "SSL"; delete(b, optionJAAS) },
		"cannot log in":               func(b block) { b[optionMechanism] = "GSSAPI" },
		"no broker answers":           func(b block) { b[optionJAAS] = `required username="cdc" password="wrong-cret";` },
	} {
		if _, err := Sink.Open(t.Context(), with(edit)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "cret") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestEveryTopicIsCreatedWithoutALongWaitForLeaders(t *testing.T) {
	t.Parallel()
	o := owning(t, config(t, fake(t).ListenAddrs()[0], nil))
	defer o.Close()
	var steps []connect.Step
	for i := range 2 * topicsAtOnce {
		table := items.Clone()
		table.ID.Name = fmt.Sprint("t", i)
		steps = append(steps, connect.Step{Kind: connect.CreateTable, Table: table})
	}
	must(t, o.Alter(t.Context(), steps))
	for _, step := range steps {
		if parts, err := o.cluster.partitions(t.Context(), step.Table.ID.String()); len(parts) == 0 {
			t.Errorf("%s has no topic: %v", step.Table.ID, err)
		}
	}
	for _, client := range []*kgo.Client{o.cluster.Client, o.producer} {
		if age := client.OptValue(kgo.MetadataMinAge).(time.Duration); age >= time.Second {
			t.Errorf("a write that a new topic refuses waits %s", age)
		}
	}
}
