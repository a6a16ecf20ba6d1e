package kafka

import (
	"bytes"
	"encoding/json"

	"cdc/connectors/common"
)

// separate appends a comma unless an object or a list has just opened.
func separate(dst []byte) []byte {
	if last := dst[len(dst)-1]; last == '{' || last == '[' {
		return dst
	}
	return append(dst, ',')
}

func appendString(dst, s []byte) []byte { return common.AppendJSONString(dst, s) }

// raw is the text of one valid JSON value. Its parts are cut out in place, so no number passes through a float.
type raw []byte

func (r raw) null() bool { return len(r) == 0 || r[0] == 'n' }

// unquote returns a string's text, and any other value as it is written.
func unquote(r raw) []byte {
	if len(r) < 2 || r[0] != '"' {
		return r
	}
	if bytes.IndexByte(r, '\\') < 0 {
		return r[1 : len(r)-1]
	}
	var s string
	_ = json.Unmarshal(r, &s) // it is valid
	return []byte(s)
}

// cutValue returns the first value after any separators, or nothing at the end of an object or a list.
func cutValue(b []byte) (value raw, rest []byte) {
	for len(b) > 0 && (b[0] <= ' ' || b[0] == ',' || b[0] == ':') {
		b = b[1:]
	}
	depth := 0
	for i := 0; i < len(b); i++ {
		switch c := b[i]; {
		case c == '"':
			i += closingQuote(b[i:])
		case c == '{' || c == '[':
			depth++
		case depth == 0 && (c == '}' || c == ']' || c == ',' || c <= ' '):
			return b[:i], b[i:]
		case c == '}' || c == ']':
			depth--
		default:
			continue
		}
		if depth == 0 {
			return b[:i+1], b[i+1:]
		}
	}
	return b, nil
}

// closingQuote returns where the string at the start of b ends.
func closingQuote(b []byte) (end int) {
	for escaped := true; escaped; {
		end += 1 + bytes.IndexByte(b[end+1:], '"')
		escaped = false
		for i := end - 1; b[i] == '\\'; i-- {
			escaped = !escaped
		}
	}
	return end
}

// items yields the elements of a list.
func (r raw) items(yield func(raw) bool) {
	if len(r) == 0 || r[0] != '[' {
		return
	}
	for item, rest := cutValue(r[1:]); len(item) > 0 && yield(item); {
		item, rest = cutValue(rest)
	}
}

// members yields the names and values of an object.
func (r raw) members(yield func([]byte, raw) bool) {
	if len(r) == 0 || r[0] != '{' {
		return
	}
	for name, rest := cutValue(r[1:]); len(name) > 0; name, rest = cutValue(rest) {
		var value raw
		if value, rest = cutValue(rest); !yield(unquote(name), value) {
			return
		}
	}
}

// get returns a member of an object, or nothing.
func (r raw) get(name string) raw {
	for key, value := range r.members {
		if string(key) == name {
			return value
		}
	}
	return nil
}

// first returns the first element of a list, or nothing.
func (r raw) first() raw {
	for item := range r.items {
		return item
	}
	return nil
}
