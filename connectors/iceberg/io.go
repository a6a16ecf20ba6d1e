package iceberg

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"sync"

	icebergio "github.com/apache/iceberg-go/io"

	"cdc/connectors/lake"
)

// registerStorage has the library's catalogs use lake.Storage. Their own local files are never synced.
var registerStorage = sync.OnceFunc(func() {
	for _, scheme := range []string{"", "file", "s3", "s3a", "s3n"} {
		icebergio.Unregister(scheme)
		icebergio.Register(scheme, func(ctx context.Context, _ *url.URL, props map[string]string) (icebergio.IO, error) {
			return fileIO{ctx, storageFor(props)}, nil
		})
	}
})

// storages keeps connections alive, since the library asks for storage anew on every call.
var storages = struct {
	sync.Mutex
	all map[lake.S3]*lake.Storage
}{all: map[lake.S3]*lake.Storage{}}

// maxStorages bounds what a catalog that vends short-lived keys can pile up.
const maxStorages = 64

func s3Config(props map[string]string) lake.S3 {
	return lake.S3{
		Endpoint: props["s3.endpoint"], Region: cmp.Or(props["s3.region"], props["client.region"]), PathStyle: props["s3.path-style-access"] == "true",
		AccessKey: props["s3.access-key-id"], SecretKey: props["s3.secret-access-key"], SessionToken: props["s3.session-token"],
	}
}

func storageFor(props map[string]string) *lake.Storage {
	s3 := s3Config(props)
	storages.Lock()
	defer storages.Unlock()
	if storages.all[s3] == nil {
		if len(storages.all) >= maxStorages {
			clear(storages.all)
		}
		storages.all[s3] = lake.NewStorage(s3)
	}
	return storages.all[s3]
}

// fileIO is the library's view of storage. It only sees metadata, so files pass through memory whole.
type fileIO struct {
	ctx   context.Context //nolint:containedctx // the library's interface has none
	store *lake.Storage
}

func (f fileIO) ReadFile(name string) ([]byte, error) {
	defer progress(f.ctx)
	return f.store.Get(f.ctx, name)
}

func (f fileIO) WriteFile(name string, p []byte) error {
	defer progress(f.ctx)
	return f.store.Put(f.ctx, name, p)
}

func (f fileIO) Remove(name string) error { return f.store.Remove(f.ctx, name) }

func (f fileIO) DeleteFiles(ctx context.Context, names []string) ([]string, error) {
	if err := f.store.Remove(ctx, names...); err != nil {
		return nil, err
	}
	return names, nil
}

func (f fileIO) Open(name string) (icebergio.File, error) {
	data, err := f.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return heldFile{bytes.NewReader(data)}, nil
}

func (f fileIO) Create(name string) (icebergio.FileWriter, error) {
	return &newFile{io: f, name: name}, nil
}

type heldFile struct{ *bytes.Reader }

func (heldFile) Close() error               { return nil }
func (heldFile) Stat() (fs.FileInfo, error) { return nil, errors.ErrUnsupported }

type newFile struct {
	bytes.Buffer
	io   fileIO
	name string
}

var _ io.ReaderFrom = (*newFile)(nil)

func (f *newFile) Close() error { return f.io.WriteFile(f.name, f.Bytes()) }
