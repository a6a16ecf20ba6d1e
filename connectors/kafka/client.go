package kafka

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"cdc/pipeline/connect"
	"cdc/pipeline/spec"
)

func badOption(key, fix, format string, args ...any) error {
	return &connect.Problem{Rule: "kafka-option", Option: key, Message: fmt.Sprintf(format, args...), Fix: fix}
}

func splitList(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ';' || r == ' ' })
}

// backoff is the pause after some failures in a row. The client's 20 tries still span half a minute.
func backoff(failures int) time.Duration { return 10 * time.Millisecond << min(failures, 8) }

// connection returns the settings that every client of a cluster needs.
func connection(o spec.Values) ([]kgo.Opt, error) {
	servers := splitList(o.String(optionServers))
	for i, server := range servers {
		if _, address, ok := strings.Cut(server, "://"); ok {
			servers[i] = address
		}
	}
	opts := []kgo.Opt{
		kgo.SeedBrokers(servers...), kgo.ClientID(o.String(optionClientID)), kgo.DisableClientMetrics(),
		// A new topic refuses writes for a moment. By default the client would then wait five seconds to ask for its leader again.
		kgo.MetadataMinAge(100 * time.Millisecond), kgo.RetryBackoffFn(backoff),
	}
	protocol := o.String(optionProtocol)
	useTLS, useSASL := strings.HasSuffix(protocol, "SSL"), strings.HasPrefix(protocol, "SASL")
	for _, key := range []string{optionTrustFile, optionTrustPEM, optionKeyFile, optionKeyPEM, optionChainPEM} {
		if o.Has(key) && !useTLS {
			return nil, badOption(key, "set "+optionProtocol+" to SSL or SASL_SSL", "%s is set, but protocol %s has no TLS", key, protocol)
		}
	}
	for _, key := range []string{optionJAAS, optionMechanism} {
		if o.Has(key) && !useSASL {
			return nil, badOption(key, "set "+optionProtocol+" to SASL_SSL", "%s is set, but protocol %s has no SASL", key, protocol)
		}
	}
	if useTLS {
		config, err := tlsConfig(o)
		if err != nil {
			return nil, err
		}
		opts = append(opts, kgo.DialTLSConfig(config))
	}
	if useSASL {
		mechanism, err := login(o)
		if err != nil {
			return nil, err
		}
		opts = append(opts, kgo.SASL(mechanism))
	}
	return opts, nil
}

// readPEM joins the file that one option names and the text of others.
func readPEM(o spec.Values, file string, texts ...string) (pem []byte, err error) {
	if o.Has(file) {
		if pem, err = os.ReadFile(o.String(file)); err != nil {
			return nil, badOption(file, "", "%s cannot be read: %v", file, err)
		}
	}
	for _, key := range texts {
		if o.Has(key) {
			pem = append(pem, "\n"+o.String(key)...)
		}
	}
	return pem, nil
}

func tlsConfig(o spec.Values) (*tls.Config, error) {
	const convert = "give PEM; keytool and openssl convert JKS and PKCS12 stores"
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	trusted, err := readPEM(o, optionTrustFile, optionTrustPEM)
	if err != nil {
		return nil, err
	}
	if trusted != nil {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(trusted) {
			return nil, badOption(optionTrustFile, convert, "the trust store holds no PEM certificate")
		}
	}
	own, err := readPEM(o, optionKeyFile, optionChainPEM, optionKeyPEM)
	if err != nil {
		return nil, err
	}
	if own != nil {
		pair, err := tls.X509KeyPair(own, own)
		if err != nil {
			return nil, badOption(optionKeyFile, convert, "the key store holds no PEM certificate with its unencrypted key")
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if o.String(optionIdentify) == "" {
		config.InsecureSkipVerify = true // only so that the chain is verified here, without the name
		config.VerifyConnection = func(state tls.ConnectionState) error {
			between := x509.NewCertPool()
			for _, cert := range state.PeerCertificates[1:] {
				between.AddCert(cert)
			}
			_, err := state.PeerCertificates[0].Verify(x509.VerifyOptions{Roots: config.RootCAs, Intermediates: between})
			return err
		}
	}
	return config, nil
}

var (
	jaasField  = regexp.MustCompile(`(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;]+))`)
	jaasEscape = regexp.MustCompile(`\\(.)`)
)

func login(o spec.Values) (sasl.Mechanism, error) {
	fields := map[string]string{}
	for _, m := range jaasField.FindAllStringSubmatch(o.String(optionJAAS), -1) {
		fields[m[1]] = jaasEscape.ReplaceAllString(m[2]+m[3]+m[4], "$1")
	}
	user, password := fields["username"], fields["password"]
	var mechanism sasl.Mechanism
	switch name := o.String(optionMechanism); strings.ToUpper(name) {
	case "PLAIN":
		mechanism = plain.Auth{User: user, Pass: password}.AsMechanism()
	case "SCRAM-SHA-256":
		mechanism = scram.Auth{User: user, Pass: password}.AsSha256Mechanism()
	case "SCRAM-SHA-512":
		mechanism = scram.Auth{User: user, Pass: password}.AsSha512Mechanism()
	default:
		return nil, badOption(optionMechanism, "set it to PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512", "%s is %q, which cdc cannot log in with", optionMechanism, name)
	}
	if user == "" || password == "" {
		return nil, badOption(optionJAAS, `end it with: required username="NAME" password="${KAFKA_PASSWORD}";`, "%s lacks a username or a password", optionJAAS)
	}
	return mechanism, nil
}

// remedies are the broker's answers that a person has to deal with.
var remedies = []struct {
	cause       error
	option, fix string
}{
	{kerr.SaslAuthenticationFailed, optionJAAS, "check the username and password"},
	{kerr.UnsupportedSaslMechanism, optionMechanism, "use a mechanism that the listener enables"},
	{kerr.TopicAuthorizationFailed, "", "grant Create, Describe, Read and Write on the data topics and on those that start with " + optionControl},
	{kerr.TransactionalIDAuthorizationFailed, optionIDPrefix, "grant Describe and Write on the transactional ids that start with " + optionIDPrefix + " or, without one, " + optionControl},
	{kerr.InvalidTransactionTimeout, optionTimeout, "lower " + optionTimeout + " to the brokers' transaction.max.timeout.ms"},
	{kerr.MessageTooLarge, optionRequestSize, "raise the topic's max.message.bytes to " + optionRequestSize},
	{kerr.RecordListTooLarge, optionRequestSize, "raise the topic's segment.bytes above " + optionRequestSize},
	{kerr.InvalidRecord, "", "a compacted topic takes no table without a key; see the broker's log for other causes"},
	{kerr.PolicyViolation, "", "create the topic by hand"},
	{kerr.InvalidTopicException, optionTopic, "choose another name; Kafka takes a dot and an underscore for the same"},
}

// explain turns what trying again cannot mend into a Problem.
func explain(err error) error {
	if errors.As(err, new(*connect.Problem)) {
		return err
	}
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		return &connect.Problem{Rule: "kafka-tls", Option: optionTrustFile, Message: err.Error(), Fix: "name the broker's authority in " + optionTrustFile, Err: err}
	}
	for _, r := range remedies {
		if errors.Is(err, r.cause) {
			return &connect.Problem{Rule: "kafka-refused", Option: r.option, Message: err.Error(), Fix: r.fix, Err: err}
		}
	}
	return err
}
