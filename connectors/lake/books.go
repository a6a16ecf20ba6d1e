package lake

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"cdc/connectors/ledger"
	"cdc/pipeline/change"
	"cdc/pipeline/checkpoint"
	"cdc/pipeline/connect"
)

// s3Poll spares requests, which cost money there.
const s3Poll = 3 * time.Second

// Ledger returns the ledger that keeps each book as a folder of numbered files below dir.
func (s *Storage) Ledger(dir string) *ledger.Ledger {
	var options ledger.Options
	if b, _, _ := s.locate(dir); b == s.s3 {
		options.Poll = s3Poll
	}
	return ledger.New(books{s, dir}, options)
}

// PositionIn returns the position among a commit's records, to be shown in its snapshots. The ledger's copy is the one that counts.
func PositionIn(records []connect.Record) change.Position {
	var head checkpoint.Head
	for _, r := range records {
		if r.Key == checkpoint.HeadKey {
			_ = json.Unmarshal(r.Value, &head) // without it, none is shown
		}
	}
	return head.Position
}

type books struct {
	storage *Storage
	dir     string
}

func (b books) url(book string, n int64) string {
	return Join(b.dir, book, fmt.Sprintf("%020d.json", n))
}

func (b books) numbers(ctx context.Context, book string) (numbers []int64, err error) {
	found, err := b.storage.List(ctx, Join(b.dir, book))
	for _, o := range found {
		if n, err := strconv.ParseInt(strings.TrimSuffix(o.Name, ".json"), 10, 64); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers, err
}

func (b books) Create(ctx context.Context, book string, n int64, data []byte) error {
	err := b.storage.PutNew(ctx, b.url(book, n), data)
	if errors.Is(err, fs.ErrExist) {
		return ledger.ErrTaken
	}
	return err
}

func (b books) From(ctx context.Context, book string, n int64) ([]ledger.Entry, error) {
	for {
		entries, err := b.read(ctx, book, n)
		if !errors.Is(err, fs.ErrNotExist) { // or the book was trimmed meanwhile
			return entries, err
		}
	}
}

func (b books) read(ctx context.Context, book string, from int64) (entries []ledger.Entry, err error) {
	numbers, err := b.numbers(ctx, book)
	if err != nil {
		return nil, err
	}
	for _, n := range numbers {
		if n >= from {
			data, err := b.storage.Get(ctx, b.url(book, n))
			if err != nil {
				return nil, err
			}
			entries = append(entries, ledger.Entry{N: n, Data: data})
		}
	}
	return entries, nil
}

func (b books) Trim(ctx context.Context, book string, below int64) error {
	numbers, err := b.numbers(ctx, book)
	for _, n := range numbers {
		if n < below && err == nil {
			err = b.storage.Remove(ctx, b.url(book, n))
		}
	}
	return err
}
