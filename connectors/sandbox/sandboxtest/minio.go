package sandboxtest

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"cdc/connectors/sandbox"
)

// MinIO returns the S3 server that the tests of one binary share.
func MinIO(t testing.TB) *sandbox.Server {
	t.Helper()
	return Shared(t, sandbox.Spec{Kind: "minio"})
}

// S3 returns a client of a MinIO server.
func S3(s *sandbox.Server) *s3.Client {
	return s3.New(s3.Options{
		BaseEndpoint: aws.String("http://" + s.Addr()), Region: "us-east-1", UsePathStyle: true,
		Credentials: credentials.NewStaticCredentialsProvider(s.User, s.Password, ""),
	})
}

// Bucket creates an empty bucket and returns its name. It lasts as long as the server.
func Bucket(t testing.TB, s *sandbox.Server) string {
	t.Helper()
	name := Name("bucket")
	if _, err := S3(s).CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: &name}); err != nil {
		t.Fatal(err)
	}
	return name
}
