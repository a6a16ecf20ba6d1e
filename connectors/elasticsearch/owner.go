package elasticsearch

import (
	"context"
	"math"
	"sync"
	"time"

	"cdc/connectors/ledger"
	"cdc/pipeline/connect"
)

// generationID is the document whose version is the last generation that any owner has taken.
const generationID = "generation"

var firstGeneration = time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)

// owner gives each write a version of two halves: a generation, and a count.
//
// The generation is an epoch that all pipelines share, since an index may pass from one to
// another. It is no lower than the clock's seconds, so it also outlives the loss of the checkpoints.
type owner struct {
	*ledger.Tenure
	sink     *sink
	pipeline string
	version  int64
	// unsure says that the checkpoint may list documents that were never committed.
	unsure bool
	// doors has this owner's door to each index, by its actual name.
	doors sync.Map
}

func (s *sink) Own(ctx context.Context, pipeline string) (connect.Owner, error) {
	tenure, err := s.Ledger.Own(ctx, pipeline, s.removeDoomed)
	if err != nil {
		return nil, err
	}
	o := &owner{Tenure: tenure, sink: s, pipeline: pipeline, unsure: true}
	if err = o.newGeneration(ctx); err == nil {
		err = o.takeBack(ctx)
	}
	if err != nil {
		o.Close()
		return nil, err
	}
	return o, nil
}

func (o *owner) newGeneration(ctx context.Context) error {
	for {
		_, err := o.sink.raise(ctx, generationID, func(was int64) int64 {
			generation := max(was+1, int64(time.Since(firstGeneration).Seconds()))
			o.version = generation << 32
			return generation
		})
		if !conflicts(err) {
			return err
		}
	}
}

// nextVersion checks the epoch last, so that a deposed owner gets no version above its successor's.
func (o *owner) nextVersion(ctx context.Context) (int64, error) {
	if uint32(o.version) == math.MaxUint32 {
		if err := o.newGeneration(ctx); err != nil {
			return 0, err
		}
	}
	o.version++
	return o.version, o.Check(ctx)
}

// write sends the actions of fill under a new version. If a document has a higher one and
// this runner is still the owner, someone has edited it, so fill is called again to overrule them.
func (o *owner) write(ctx context.Context, fill func(*bulk) error) error {
	for again := false; ; again = true {
		version, err := o.nextVersion(ctx)
		if err != nil {
			return err
		}
		if err = o.sink.inBulk(ctx, version, fill); !conflicts(err) {
			return o.shutOut(ctx, err)
		}
		if fenced := o.Check(ctx); fenced != nil {
			return fenced
		}
		if again {
			return &connect.Problem{
				Rule: "sink-table-changed", Message: "something else writes to an index with versions above the pipeline's: " + err.Error(),
				Fix: "stop that, delete the index, and have `cdc backfill` create and fill it again",
			}
		}
		if err := o.newGeneration(ctx); err != nil {
			return err
		}
	}
}

func (o *owner) Begin(ctx context.Context) (connect.Tx, error) {
	return &tx{owner: o, doomed: doomed{}}, o.takeBack(ctx)
}
