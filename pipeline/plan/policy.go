package plan

import (
	"fmt"

	"cdc/pipeline/change"
	"cdc/pipeline/spec"
)

// action is what a behaviour and the two lists come to for one kind of change.
type action uint8

const (
	keep   action = iota // follow the source, and destroy nothing
	mirror               // do as the source did
	skip
	stop
)

type policy struct{ spec.SchemaChanges }

func newPolicy(file *spec.Pipeline) policy {
	if file.Source.Options.String("schema-change.enabled") == "false" {
		return policy{spec.SchemaChanges{Behavior: spec.Ignore, Exclude: file.SchemaChanges.Exclude}}
	}
	return policy{file.SchemaChanges}
}

func (p policy) on(e spec.SchemaEvent) action {
	behavior, asked := p.For(e), e
	if behavior == spec.Lenient && e == spec.RenameColumn {
		asked = spec.AddColumn // which is what it becomes
	}
	switch {
	case behavior == spec.Ignore || !p.Allows(asked):
		return skip
	case behavior == spec.Exception:
		return stop
	case behavior != spec.Lenient || e == spec.TruncateTable && p.Names(e):
		return mirror
	}
	return keep
}

func stopped(e spec.SchemaEvent, table change.TableID, what string) error {
	fix := fmt.Sprintf("set %s to lenient or evolve, or list %s under the sink's exclude.schema.changes, and run again", spec.BehaviorKey(e), e)
	return problem("schema-change", fix, "%s: %s, and the pipeline is set to stop on %s", table, what, e)
}
