package conformance

import (
	"archive/zip"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	icebergio "github.com/apache/iceberg-go/io"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"cdc/connectors/conformance/oracle"
	"cdc/connectors/sandbox"
	"cdc/connectors/sandbox/sandboxtest"
)

// A stored warehouse is in S3, since Iceberg's files name each other by whole paths, and these are the same on every machine.
const (
	storedBucket    = "stored"
	storedWarehouse = "s3://" + storedBucket
)

// lakeShelf takes a function that makes the sink, given a server and a way to download its bucket into a new folder.
func lakeShelf(open func(t *testing.T, minio *sandbox.Server, download func() string) *sink) shelf {
	var client *s3.Client
	return shelf{
		file: "warehouse.zip",
		load: func(t *testing.T, dump []byte) *sink {
			minio := sandboxtest.New(t, sandbox.Spec{Kind: "minio"})
			client = sandboxtest.S3(minio)
			_, err := client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new(storedBucket)})
			check(t, err)
			if dump != nil {
				upload(t, client, dump)
			}
			return open(t, minio, func() string {
				dir := t.TempDir()
				check(t, os.CopyFS(dir, unzip(t, zipBucket(t, client))))
				return dir
			})
		},
		dump: func(t *testing.T) []byte { return zipBucket(t, client) },
	}
}

func unzip(t *testing.T, archive []byte) *zip.Reader {
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	check(t, err)
	return files
}

func upload(t *testing.T, client *s3.Client, archive []byte) {
	files := unzip(t, archive)
	for _, f := range files.File {
		content, err := fs.ReadFile(files, f.Name)
		check(t, err)
		_, err = client.PutObject(t.Context(), &s3.PutObjectInput{Bucket: new(storedBucket), Key: &f.Name, Body: bytes.NewReader(content)})
		check(t, err)
	}
}

func zipBucket(t *testing.T, client *s3.Client) []byte {
	listed, err := client.ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: new(storedBucket)})
	check(t, err)
	var archive bytes.Buffer
	files := zip.NewWriter(&archive)
	for _, object := range listed.Contents {
		got, err := client.GetObject(t.Context(), &s3.GetObjectInput{Bucket: new(storedBucket), Key: object.Key})
		check(t, err)
		content, err := io.ReadAll(got.Body)
		check(t, errors.Join(err, got.Body.Close()))
		file, err := files.Create(*object.Key)
		check(t, err)
		_, err = file.Write(withoutHost(content))
		check(t, err)
	}
	check(t, files.Close())
	return archive.Bytes()
}

// downloaded reads the stored warehouse from a folder.
type downloaded struct {
	icebergio.IO
	dir string
}

func (d downloaded) Open(name string) (icebergio.File, error) {
	return d.IO.Open(strings.Replace(name, storedWarehouse, d.dir, 1))
}

func icebergShelf(*testing.T) shelf {
	return lakeShelf(func(t *testing.T, minio *sandbox.Server, download func() string) *sink {
		s := icebergSink(t)
		inS3(s, minio, "s3.path-style-access", "s3.access-key-id", "s3.secret-access-key")
		s.read = func(schema, name string) (*oracle.Table, error) {
			dir := download()
			return readIceberg(t.Context(), downloaded{icebergio.LocalFS{}, dir}, filepath.Join(dir, schema, name, "metadata"))
		}
		return s
	})
}

// paimonShelf leaves the judging to cdc reconcile in the quick suite, since Paimon's own reader needs Java.
func paimonShelf(*testing.T) shelf {
	return lakeShelf(func(t *testing.T, minio *sandbox.Server, download func() string) *sink {
		s := paimonSink(t)
		inS3(s, minio, "s3.path.style.access", "s3.access-key", "s3.secret-key")
		if s.read = nil; full || only != "" {
			s.read = func(schema, name string) (*oracle.Table, error) { return readPaimon(t, download(), schema, name) }
		}
		return s
	})
}

// inS3 moves a sink to the stored warehouse. The formats differ in the names of three options.
func inS3(s *sink, minio *sandbox.Server, pathStyle, accessKey, secretKey string) {
	for key, value := range map[string]string{
		"warehouse": storedWarehouse, "s3.endpoint": "http://" + minio.Addr(), "s3.region": "us-east-1",
		pathStyle: "true", accessKey: minio.User, secretKey: minio.Password,
	} {
		s.block["catalog.properties."+key] = value
	}
}
