package reconcile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"hash/maphash"
	"slices"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// document hashes JSON by what it says: spacing, escapes, the order of members
// and the spelling of numbers do not count. Numbers never pass through a float.
type document struct {
	src     []byte
	members []member
	text    []byte
}

type member struct{ name, value uint64 }

// hash hashes text that is not JSON as it stands.
func (d *document) hash(src []byte) uint64 {
	if !json.Valid(src) { // which also bounds the depth
		return maphash.Bytes(secondSeed, src)
	}
	d.src = src
	return d.value()
}

// next skips to the next token, past separators too, which say nothing in valid JSON.
func (d *document) next() byte {
	for {
		if c := d.src[0]; c > ' ' && c != ',' && c != ':' {
			return c
		}
		d.src = d.src[1:]
	}
}

func (d *document) value() uint64 {
	switch d.next() {
	case '{':
		return d.object()
	case '[':
		hash := uint64('[')
		for d.src = d.src[1:]; d.next() != ']'; {
			hash = mix(hash, d.value())
		}
		d.src = d.src[1:]
		return hash
	case '"':
		return d.quoted()
	}
	end := 0
	for end < len(d.src) && d.src[end] > ' ' && d.src[end] != ',' && d.src[end] != ']' && d.src[end] != '}' {
		end++
	}
	token := d.src[:end]
	if d.src = d.src[end:]; token[0] <= '9' {
		token = d.number(token)
	}
	return maphash.Bytes(seed, token)
}

// object takes the last of several members with one name, as the servers do.
func (d *document) object() uint64 {
	start := len(d.members)
	for d.src = d.src[1:]; d.next() != '}'; {
		m := member{name: d.quoted()}
		m.value = d.value()
		d.members = append(d.members, m)
	}
	members, hash := d.members[start:], uint64('{')
	d.src, d.members = d.src[1:], d.members[:start]
	slices.SortStableFunc(members, func(a, b member) int { return cmp.Compare(a.name, b.name) })
	for i, m := range members {
		if i+1 == len(members) || members[i+1].name != m.name {
			hash = mix(mix(hash, m.name), m.value)
		}
	}
	return hash
}

func (d *document) quoted() uint64 {
	if end := 1 + bytes.IndexByte(d.src[1:], '"'); bytes.IndexByte(d.src[:end], '\\') < 0 {
		plain := d.src[:end]
		d.src = d.src[end+1:]
		return maphash.Bytes(seed, plain)
	}
	text, src := d.text[:0], d.src[1:]
	text = append(text, '"')
	for src[0] != '"' {
		if src[0] != '\\' {
			text, src = append(text, src[0]), src[1:]
			continue
		}
		if src[1] != 'u' {
			text, src = append(text, "\"\\/\b\f\n\r\t"[bytes.IndexByte([]byte(`"\/bfnrt`), src[1])]), src[2:]
			continue
		}
		r := hexRune(src)
		src = src[6:]
		if utf16.IsSurrogate(r) && bytes.HasPrefix(src, []byte(`\u`)) {
			if whole := utf16.DecodeRune(r, hexRune(src)); whole != utf8.RuneError {
				r, src = whole, src[6:]
			}
		}
		if utf16.IsSurrogate(r) {
			text = append(text, 0xff, byte(r>>8), byte(r)) // a lone half has no UTF-8
		} else {
			text = utf8.AppendRune(text, r)
		}
	}
	d.text, d.src = text, src[1:]
	return maphash.Bytes(seed, text)
}

func hexRune(escape []byte) rune {
	n, _ := strconv.ParseUint(string(escape[2:6]), 16, 16) // it is valid
	return rune(n)
}

// number spells a number as its digits, without the zeros at either end, and an exponent.
func (d *document) number(token []byte) []byte {
	digits, exponent := token, 0
	if e := bytes.IndexAny(token, "eE"); e >= 0 {
		n, err := strconv.ParseInt(string(token[e+1:]), 10, 32)
		if err != nil {
			return token
		}
		digits, exponent = token[:e], int(n)
	}
	if dot := bytes.IndexByte(digits, '.'); dot >= 0 {
		exponent -= len(digits) - dot - 1
	}
	text := d.text[:0]
	text = append(text, '+')
	for _, c := range digits {
		if c == '-' {
			text[0] = c
		} else if c != '.' && (c != '0' || len(text) > 1) {
			text = append(text, c)
		}
	}
	if len(text) == 1 {
		return append(text[:0], '0')
	}
	trimmed := bytes.TrimRight(text, "0")
	d.text = strconv.AppendInt(append(trimmed, 'e'), int64(exponent+len(text)-len(trimmed)), 10)
	return d.text
}

func mix(a, b uint64) uint64 {
	var both [16]byte
	binary.LittleEndian.PutUint64(both[:], a)
	binary.LittleEndian.PutUint64(both[8:], b)
	return maphash.Bytes(secondSeed, both[:])
}
