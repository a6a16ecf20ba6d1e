package reconcile

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"unicode/utf8"

	"cdc/pipeline/change"
	"cdc/pipeline/connect"
	"cdc/pipeline/expr"
	"cdc/pipeline/plan"
)

// side is the source or the sink.
type side int

const (
	atSource side = iota
	atSink
)

func (s side) String() string { return [...]string{"source", "sink"}[s] }

// fate is what becomes of a row that was read.
type fate uint8

const (
	compared fate = iota
	kept
	passedOver
)

// input is one table to read, and how its rows become those of a pair.
type input struct {
	reader connect.Reader
	query  connect.Query
	// target maps a source's rows. It is nil at the sink.
	target *plan.Target
	// columns gives, for each of the pair's columns, its place in a row; -1 is NULL.
	columns []int
	// sort, if set, decides the fate of a row in the pair's shape.
	sort func(change.Row) fate
	// scanTime is the nanoseconds that all reads of the first scan took together.
	scanTime atomic.Int64
}

// typeOf returns the type in which an input gives one of a pair's columns.
func (in *input) typeOf(column int) change.Type {
	if in.target != nil {
		return in.target.Table.Columns[in.columns[column]].Type
	}
	return in.query.Table.Columns[column].Type
}

// prepare checks what every worker will compile, so that they need not.
func (r *run) prepare() error {
	var where *expr.Node
	if r.Where != "" {
		var err error
		if where, err = expr.Parse(r.Where); err != nil {
			return whereProblem("", err)
		}
	}
	for _, p := range r.pairs {
		if p.where = where; where == nil {
			continue
		}
		program, err := p.compileWhere()
		if err != nil {
			return whereProblem(" for "+p.result.Table, err)
		}
		if i := slices.IndexFunc(program.Reads, func(c int) bool { return p.ignored[c] }); i >= 0 {
			return problem("where", "select rows by another column", "--where reads column %q of %s, which is not compared",
				p.shape.Columns[program.Reads[i]].Name, p.result.Table)
		}
	}
	return nil
}

func (p *pair) compileWhere() (*expr.Program, error) {
	return expr.CompileFilter(p.where, expr.Scope{Table: p.shape, Zone: p.Pipeline.Zone})
}

func whereProblem(context string, err error) error {
	fix := "write it over the sink's columns, and use --tables to leave out tables that lack them"
	if e := (*expr.Error)(nil); errors.As(err, &e) {
		if err = errors.New(e.Message); e.Help != "" {
			fix = e.Help
		}
	}
	return problem("where", fix, "--where%s: %v", context, err)
}

// worker turns the rows of an input into those of its pair. It is for one goroutine.
type worker struct {
	*input
	*digest
	pair   *pair
	target *plan.Target
	// convert is by column, and nil if rows need no rearranging at all.
	convert []func(change.Value) change.Value
	where   *expr.Program
	meta    expr.Meta
	buf     change.Buffer
	rows    change.Rows
}

func (p *pair) newWorker(in *input) *worker {
	w := &worker{input: in, pair: p, digest: newDigest(p.shape, p.ignored), meta: expr.Meta{Now: p.started}}
	if in.target != nil && !in.target.Identity {
		w.target = in.target.Fork()
	}
	if p.where != nil {
		w.where, _ = p.compileWhere() // prepare has compiled it
	}
	convert, plain := make([]func(change.Value) change.Value, len(in.columns)), true
	for i, at := range in.columns {
		if at >= 0 {
			convert[i] = p.lenient(in.typeOf(i), p.shape.Columns[i].Type)
		}
		if convert[i] == nil && p.mayPad(in, i) {
			convert[i] = unpad(p.shape.Columns[i].Type.Length)
		}
		plain = plain && at == i && convert[i] == nil
	}
	if !plain {
		w.convert = convert
	}
	return w
}

// mayPad reports whether an input may hold a CHAR column with its padding, as other engines write it.
func (p *pair) mayPad(in *input, column int) bool {
	t := p.shape.Columns[column].Type
	return in.target == nil && (!p.ours || p.Against != "") && t.Kind == change.String && t.Fixed
}

// unpad drops the spaces that fill a value to just its length. Any others are a difference.
func unpad(length int) func(change.Value) change.Value {
	return func(v change.Value) change.Value {
		if utf8.RuneCount(v.B) == length {
			v.B = bytes.TrimRight(v.B, " ")
		}
		return v
	}
}

// unlike starts the text of a value that has no equal in the type it is compared in. No such value starts so.
const unlike = connect.Unlike

// lenient returns an exact conversion that does not fail, or nil if the types have one form.
func (p *pair) lenient(from, to change.Type) func(change.Value) change.Value {
	if sameForm(from, to) {
		return nil
	}
	to.Length, to.Span = 0, true
	switch {
	case to.Kind == change.Decimal:
		to.Precision, to.Scale = 0, 0
	case to.Kind.Temporal():
		to.Precision = 9
	}
	converter, _ := expr.NewConverter(from, to, p.Pipeline.Zone) // without one, no value has an equal
	return func(v change.Value) change.Value {
		if v.Tag == change.Null || from.Kind != change.String && unconverted(from.Kind, v) {
			return v
		}
		if converter != nil {
			if converted, err := converter.Convert(v); err == nil {
				return converted
			}
		}
		return change.StringValue(unlike + change.Format(from, v))
	}
}

func sameForm(a, b change.Type) bool {
	signed := func(k change.Kind) bool { return k >= change.TinyInt && k <= change.BigInt }
	if a.Kind.Nested() {
		return a.Equal(b)
	}
	return a.Kind == b.Kind || signed(a.Kind) && signed(b.Kind)
}

// rejection is the error for a source row that the pipeline cannot map.
type rejection struct{ error }

// shaped returns a row in the pair's shape, which lasts until the next call.
func (w *worker) shaped(row change.Row) (change.Row, fate, error) {
	if w.target != nil {
		var keep bool
		var err error
		if row, keep, err = w.target.Row(row); err != nil {
			return row, passedOver, rejection{err}
		} else if !keep {
			return row, passedOver, nil
		}
	}
	if w.convert != nil {
		row = w.rearrange(row)
	}
	// A row that the condition cannot judge is compared.
	if w.where != nil && !slices.ContainsFunc(w.where.Reads, func(c int) bool { return unconverted(w.shape.Columns[c].Type.Kind, row.At(c)) }) {
		if pass, _, err := w.where.Test(row, &w.meta); err != nil {
			return row, passedOver, whereProblem(fmt.Sprintf(" at %s", w.pair.name(row, w.input.target == nil)), err)
		} else if !pass {
			return row, passedOver, nil
		}
	}
	if w.sort != nil {
		return row, w.sort(row), nil
	}
	return row, compared, nil
}

func (w *worker) rearrange(row change.Row) change.Row {
	w.buf.Reset()
	for i, at := range w.columns {
		switch {
		case at < 0:
			w.buf.AppendTag(change.Null)
		case w.convert[i] != nil:
			w.buf.Append(w.convert[i](row.At(at)))
		default:
			w.buf.Append(row.At(at))
		}
	}
	return w.buf.Row(0, len(w.columns))
}

// unconverted reports whether a value had no equal in its column's type.
func unconverted(k change.Kind, v change.Value) bool {
	return k != change.Bytes && len(v.B) > 0 && v.B[0] == unlike[0]
}
