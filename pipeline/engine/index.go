package engine

import (
	"bytes"

	"github.com/cespare/xxhash/v2"
)

// keyIndex numbers distinct keys from zero. Unlike a map it does not allocate
// per key, and emptying it costs what it held, not what it once grew to.
type keyIndex struct {
	slots   []slot
	entries []indexEntry
	keys    []byte
}

// slot has part of its key's hash, so that a probe seldom leaves the table.
type slot struct {
	check uint32
	n     int32 // the key's number plus one
}

type indexEntry struct {
	hash       uint64
	start, end int
	slot       int
}

func (x *keyIndex) size() int { return len(x.keys) + len(x.entries)*32 }

// find returns a key's number, or -1.
func (x *keyIndex) find(key []byte) int {
	if len(x.entries) == 0 {
		return -1
	}
	return int(x.slots[x.probe(key, xxhash.Sum64(key))].n) - 1
}

// key returns the key of that number.
func (x *keyIndex) key(n int) []byte { return x.keys[x.entries[n].start:x.entries[n].end] }

// add returns a key's number and hash, and whether the key is new.
func (x *keyIndex) add(key []byte) (n int, hash uint64, added bool) {
	if 2*len(x.entries) >= len(x.slots) {
		x.grow()
	}
	hash = xxhash.Sum64(key)
	at := x.probe(key, hash)
	if x.slots[at].n != 0 {
		return int(x.slots[at].n) - 1, hash, false
	}
	x.entries = append(x.entries, indexEntry{hash, len(x.keys), len(x.keys) + len(key), at})
	x.keys = append(x.keys, key...)
	x.slots[at] = slot{uint32(hash >> 32), int32(len(x.entries))}
	return len(x.entries) - 1, hash, true
}

// probe returns the slot that holds key, or the empty one where it belongs.
func (x *keyIndex) probe(key []byte, hash uint64) int {
	mask := len(x.slots) - 1
	for at := int(hash) & mask; ; at = (at + 1) & mask {
		if s := x.slots[at]; s.n == 0 || s.check == uint32(hash>>32) && bytes.Equal(x.key(int(s.n)-1), key) {
			return at
		}
	}
}

func (x *keyIndex) grow() {
	x.slots = make([]slot, max(64, 2*len(x.slots)))
	for i := range x.entries {
		e := &x.entries[i]
		e.slot = x.probe(x.keys[e.start:e.end], e.hash)
		x.slots[e.slot] = slot{uint32(e.hash >> 32), int32(i + 1)}
	}
}

func (x *keyIndex) reset() {
	for _, e := range x.entries {
		x.slots[e.slot] = slot{}
	}
	x.entries, x.keys = x.entries[:0], x.keys[:0]
}
