package lake

import (
	"bytes"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"cdc/connectors/ledger"
	"cdc/connectors/sandbox/sandboxtest"
	"cdc/pipeline/connect"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func minioConfig(t *testing.T) S3 {
	server := sandboxtest.MinIO(t)
	return S3{Endpoint: "http://" + server.Addr(), AccessKey: server.User, SecretKey: server.Password, PathStyle: true}
}

func everywhere(t *testing.T, test func(t *testing.T, s *Storage, root string)) {
	t.Run("disk", func(t *testing.T) { test(t, NewStorage(S3{}), "file://"+t.TempDir()) })
	t.Run("s3", func(t *testing.T) {
		test(t, NewStorage(minioConfig(t)), "s3a://"+sandboxtest.Bucket(t, sandboxtest.MinIO(t)))
	})
}

func TestAFileAppearsWhole(t *testing.T) {
	everywhere(t, func(t *testing.T, s *Storage, root string) {
		ctx, name := t.Context(), "a b+/c=%2F?#é\uffff/file"
		url, data := Join(root, name), make([]byte, partSize+12345)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		for _, commit := range []bool{false, true} {
			u, err := s.Create(ctx, url)
			must(t, err)
			_, err = u.Write(data)
			must(t, err)
			if _, err := s.Open(ctx, url); !errors.Is(err, fs.ErrNotExist) {
				t.Fatalf("before Commit: %v", err)
			}
			if commit {
				must(t, u.Commit())
			}
			u.Abort()
		}
		f, err := s.Open(ctx, url)
		must(t, err)
		defer f.Close()
		for _, offset := range []int{0, len(data) - tailSize - 5, len(data) - 100} {
			got := make([]byte, 100)
			if _, err := f.ReadAt(got, int64(offset)); err != nil || !bytes.Equal(got, data[offset:offset+100]) {
				t.Errorf("wrong bytes at %d: %v", offset, err)
			}
		}
		if found, err := s.List(ctx, root); err != nil || len(found) != 1 || found[0].Name != name || found[0].Size != int64(len(data)) {
			t.Errorf("listed %v, %v", found, err)
		}
		must(t, s.Remove(ctx, url, url))
		if _, err := s.Get(ctx, url); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("after Remove: %v", err)
		}
	})
}

func TestPruneLeavesOnlyFoldersWithFiles(t *testing.T) {
	everywhere(t, func(t *testing.T, s *Storage, root string) {
		ctx, kept, gone := t.Context(), Join(root, "a/kept/file"), Join(root, "a/gone/deep/file")
		must(t, errors.Join(s.Put(ctx, kept, nil), s.Put(ctx, gone, nil), s.Remove(ctx, gone)))
		local, onDisk := strings.CutPrefix(root, "file://")
		if !onDisk {
			must(t, s.Put(ctx, Join(root, "a/gone/"), nil))
		}
		must(t, errors.Join(s.Prune(ctx, root), s.Prune(ctx, Join(root, "missing"))))
		_, err := s.Get(ctx, kept)
		must(t, err)
		if onDisk {
			_, err = os.Stat(Join(local, "a/gone"))
		} else {
			_, err = s.Get(ctx, Join(root, "a/gone/"))
		}
		if !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("the empty folder: %v", err)
		}
	})
}

func TestOneWriterTakesAnEntry(t *testing.T) {
	everywhere(t, func(t *testing.T, s *Storage, root string) {
		ctx, store := t.Context(), books{s, Join(root, "books")}
		if entries, err := store.From(ctx, "b", 0); err != nil || entries != nil {
			t.Fatalf("a new book has %v, %v", entries, err)
		}
		var won atomic.Int64
		var writers sync.WaitGroup
		for range 4 {
			writers.Go(func() {
				for n := range int64(12) {
					if err := store.Create(ctx, "b", n, []byte("{}")); err == nil {
						won.Add(1)
					} else if !errors.Is(err, ledger.ErrTaken) {
						t.Error(err)
					}
				}
			})
		}
		writers.Wait()
		must(t, store.Trim(ctx, "b", 9))
		if entries, err := store.From(ctx, "b", 0); err != nil || won.Load() != 12 || len(entries) != 3 || entries[0].N != 9 {
			t.Errorf("%d writes won and left %v, %v", won.Load(), entries, err)
		}
	})
}

func TestRefusedKeysAreAProblem(t *testing.T) {
	config := minioConfig(t)
	config.SecretKey = "not-the-secret"
	_, err := NewStorage(config).List(t.Context(), "s3://"+sandboxtest.Bucket(t, sandboxtest.MinIO(t)))
	if _, ok := errors.AsType[*connect.Problem](err); !ok || strings.Contains(err.Error(), config.SecretKey) {
		t.Errorf("got %v", err)
	}
}

func TestCheckURL(t *testing.T) {
	for url, good := range map[string]bool{
		"/a": true, "a/b": true, "file:/a": true, "file:///a": true, "s3://b": true, "./a:/b": true,
		"": false, "file://host/a": false, "hdfs://n/a": false, "s3://k:s@b/a": false, "s3:///a": false,
	} {
		if err := CheckURL(url); (err == nil) != good {
			t.Errorf("%q: %v", url, err)
		}
	}
}
