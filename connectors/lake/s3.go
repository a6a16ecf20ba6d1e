package lake

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"

	"cdc/pipeline/connect"
)

const (
	partSize = 8 << 20
	// tailSize is how much Open reads at once: a Parquet footer, or all of a small file.
	tailSize     = 256 << 10
	abortTimeout = 10 * time.Second
	// requestTimeout ends a request to a server that has gone silent.
	requestTimeout = 5 * time.Minute
	writerKey      = "cdc-writer"
)

// S3 says how to reach S3. Without keys, the AWS SDK looks for them where it usually does.
type S3 struct {
	// Endpoint is empty for AWS itself. Without a scheme it is HTTPS.
	Endpoint, Region                   string
	AccessKey, SecretKey, SessionToken string
	PathStyle                          bool
}

// CheckKeys refuses half a set of keys, given the options of the access key and the secret key.
func (c S3) CheckKeys(rule, access, secret string) error {
	if c.AccessKey != "" && c.SecretKey != "" || c.AccessKey+c.SecretKey+c.SessionToken == "" {
		return nil
	}
	return &connect.Problem{
		Rule: rule, Option: access, Message: access + " and " + secret + " must be set together",
		Fix: "set both, or neither to have keys looked for as the AWS tools do",
	}
}

type objects struct {
	config S3
	mu     sync.Mutex
	client *s3.Client
}

// object is one key of a bucket.
type object struct {
	*s3.Client
	bucket, key *string
}

func split(path string) (bucket, key string) {
	bucket, key, _ = strings.Cut(path, "/")
	return bucket, key
}

func (o *objects) at(ctx context.Context, path string) (object, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.client == nil {
		client, err := o.config.client(ctx)
		if err != nil {
			return object{}, fmt.Errorf("load the AWS settings: %w", err)
		}
		o.client = client
	}
	bucket, key := split(path)
	return object{o.client, &bucket, &key}, nil
}

func (c S3) client(ctx context.Context) (*s3.Client, error) {
	options := []func(*config.LoadOptions) error{config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(requestTimeout))}
	if c.AccessKey != "" {
		options = append(options, config.WithCredentialsProvider(credentials.NewStaticCredentialsProvider(c.AccessKey, c.SecretKey, c.SessionToken)))
	}
	loaded, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return nil, err
	}
	return s3.NewFromConfig(loaded, func(o *s3.Options) {
		o.Region, o.UsePathStyle = cmp.Or(c.Region, o.Region, "us-east-1"), c.PathStyle
		o.Retryer = retry.AddWithErrorCodes(retry.NewStandard(), "ConditionalRequestConflict")
		o.DisableLogOutputChecksumValidationSkipped = true
		if strings.Contains(c.Endpoint, "://") {
			o.BaseEndpoint = &c.Endpoint
		} else if c.Endpoint != "" {
			o.BaseEndpoint = aws.String("https://" + c.Endpoint)
		}
		// Servers other than AWS refuse the trailing checksums that the SDK would add.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
	}), nil
}

// explain names the object, and tells faults that a person must mend from those that pass.
func (o object) explain(err error) error {
	if err == nil {
		return nil
	}
	where := "s3://" + *o.bucket + "/" + *o.key
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		switch code := refusal.ErrorCode(); code {
		case "NoSuchKey", "NotFound":
			err = fs.ErrNotExist
		case "PreconditionFailed":
			err = fs.ErrExist
		case "NoSuchBucket", "InvalidBucketName", "AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch", "PermanentRedirect", "AuthorizationHeaderMalformed":
			return &connect.Problem{
				Rule: "storage-access", Err: err, Message: fmt.Sprintf("S3 refuses %q: %s", where, code),
				Fix: "check the endpoint, the region and the keys, that the bucket exists, and that the keys may list, read, write and delete in it",
			}
		}
	}
	return fmt.Errorf("%s: %w", where, err)
}

func (o *objects) putNew(ctx context.Context, path string, data []byte) error {
	at, err := o.at(ctx, path)
	if err != nil {
		return err
	}
	// A request whose reply is lost is sent again and then finds its own object, which the mark tells.
	mark := rand.Text()
	_, err = at.PutObject(ctx, &s3.PutObjectInput{
		Bucket: at.bucket, Key: at.key, Body: bytes.NewReader(data), IfNoneMatch: aws.String("*"), Metadata: map[string]string{writerKey: mark},
	})
	if err = at.explain(err); !errors.Is(err, fs.ErrExist) {
		return err
	}
	head, headErr := at.HeadObject(ctx, &s3.HeadObjectInput{Bucket: at.bucket, Key: at.key})
	if headErr == nil && head.Metadata[writerKey] == mark {
		return nil
	}
	return cmp.Or(unlessMissing(at.explain(headErr)), err)
}

// read returns a range of the object, or all of it, and the size of the whole.
func (o object) read(ctx context.Context, byteRange *string) ([]byte, int64, error) {
	reply, err := o.GetObject(ctx, &s3.GetObjectInput{Bucket: o.bucket, Key: o.key, Range: byteRange})
	if err != nil {
		return nil, 0, o.explain(err)
	}
	defer reply.Body.Close()
	data, err := io.ReadAll(reply.Body)
	size := int64(len(data))
	if _, whole, ranged := strings.Cut(aws.ToString(reply.ContentRange), "/"); ranged && err == nil {
		size, err = strconv.ParseInt(whole, 10, 64)
	}
	return data, size, o.explain(err)
}

func (o *objects) get(ctx context.Context, path string) ([]byte, error) {
	at, err := o.at(ctx, path)
	if err != nil {
		return nil, err
	}
	data, _, err := at.read(ctx, nil)
	return data, err
}

type objectReader func(p []byte, offset int64) (int, error)

func (r objectReader) ReadAt(p []byte, offset int64) (int, error) { return r(p, offset) }

type objectFile struct{ *io.SectionReader }

func (objectFile) Close() error { return nil }

func (o *objects) open(ctx context.Context, path string) (File, error) {
	at, err := o.at(ctx, path)
	if err != nil {
		return nil, err
	}
	tail, size, err := at.read(ctx, aws.String(fmt.Sprint("bytes=-", tailSize)))
	if err != nil {
		return nil, err
	}
	read := func(p []byte, offset int64) (int, error) {
		if start := size - int64(len(tail)); offset >= start || len(p) == 0 {
			return copy(p, tail[max(0, offset-start):]), nil
		}
		data, _, err := at.read(ctx, aws.String(fmt.Sprintf("bytes=%d-%d", offset, offset+int64(len(p))-1)))
		if err == nil && len(data) != len(p) {
			return 0, at.explain(io.ErrUnexpectedEOF)
		}
		return copy(p, data), err
	}
	return objectFile{io.NewSectionReader(objectReader(read), 0, size)}, nil
}

// keys lists all that is below a folder. Hadoop marks folders with keys that end in a slash.
func (o *objects) keys(ctx context.Context, dir string) (files []Object, folders []string, err error) {
	at, err := o.at(ctx, Join(dir, ""))
	if err != nil {
		return nil, nil, err
	}
	// The reply is XML, which cannot carry every character of a key.
	request := &s3.ListObjectsV2Input{Bucket: at.bucket, Prefix: at.key, EncodingType: types.EncodingTypeUrl}
	for pages := s3.NewListObjectsV2Paginator(at, request); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, nil, at.explain(err)
		}
		for _, item := range page.Contents {
			key := aws.ToString(item.Key)
			if page.EncodingType == types.EncodingTypeUrl {
				if key, err = url.QueryUnescape(key); err != nil {
					return nil, nil, at.explain(err)
				}
			}
			if name := strings.TrimPrefix(key, *at.key); !strings.HasSuffix(key, "/") {
				files = append(files, Object{name, aws.ToInt64(item.Size), aws.ToTime(item.LastModified)})
			} else if name != "" {
				folders = append(folders, name)
			}
		}
	}
	return files, folders, nil
}

func (o *objects) list(ctx context.Context, dir string) ([]Object, error) {
	files, _, err := o.keys(ctx, dir)
	return files, err
}

// prune removes every mark of a folder, since one that holds files needs none.
func (o *objects) prune(ctx context.Context, dir string) error {
	_, folders, err := o.keys(ctx, dir)
	for _, name := range folders {
		if err == nil {
			err = o.remove(ctx, Join(dir, name))
		}
	}
	return err
}

func (o *objects) remove(ctx context.Context, path string) error {
	at, err := o.at(ctx, path)
	if err != nil {
		return err
	}
	_, err = at.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: at.bucket, Key: at.key})
	return unlessMissing(at.explain(err))
}

// objectUpload holds at most one part. A file smaller than that goes in one request.
type objectUpload struct {
	object
	ctx   context.Context //nolint:containedctx // io.Writer takes none
	part  []byte
	id    *string
	parts []types.CompletedPart
}

func (o *objects) create(ctx context.Context, path string) (Upload, error) {
	at, err := o.at(ctx, path)
	return &objectUpload{object: at, ctx: ctx}, err
}

func (u *objectUpload) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		if len(u.part) == partSize {
			if err := u.sendPart(); err != nil {
				return 0, u.explain(err)
			}
		}
		n := min(len(rest), partSize-len(u.part))
		u.part, rest = append(u.part, rest[:n]...), rest[n:]
	}
	return len(p), nil
}

func (u *objectUpload) sendPart() error {
	if u.id == nil {
		started, err := u.CreateMultipartUpload(u.ctx, &s3.CreateMultipartUploadInput{Bucket: u.bucket, Key: u.key})
		if err != nil {
			return err
		}
		u.id = started.UploadId
	}
	number := aws.Int32(int32(len(u.parts) + 1))
	sent, err := u.UploadPart(u.ctx, &s3.UploadPartInput{Bucket: u.bucket, Key: u.key, UploadId: u.id, PartNumber: number, Body: bytes.NewReader(u.part)})
	if err != nil {
		return err
	}
	u.parts, u.part = append(u.parts, types.CompletedPart{ETag: sent.ETag, PartNumber: number}), u.part[:0]
	return nil
}

func (u *objectUpload) Commit() error {
	defer u.Abort()
	if u.id == nil {
		_, err := u.PutObject(u.ctx, &s3.PutObjectInput{Bucket: u.bucket, Key: u.key, Body: bytes.NewReader(u.part)})
		return u.explain(err)
	}
	if err := u.sendPart(); err != nil {
		return u.explain(err)
	}
	_, err := u.CompleteMultipartUpload(u.ctx, &s3.CompleteMultipartUploadInput{
		Bucket: u.bucket, Key: u.key, UploadId: u.id, MultipartUpload: &types.CompletedMultipartUpload{Parts: u.parts},
	})
	if err == nil {
		u.id = nil
	}
	return u.explain(err)
}

func (u *objectUpload) Abort() {
	if u.id != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(u.ctx), abortTimeout)
		defer cancel()
		_, _ = u.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: u.bucket, Key: u.key, UploadId: u.id}) // no reader sees the parts
	}
	u.id, u.part = nil, nil
}
