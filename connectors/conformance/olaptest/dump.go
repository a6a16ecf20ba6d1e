package olaptest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

var literalText = strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\n", `\n`)

func literal(text string) string { return "'" + literalText.Replace(text) + "'" }

// Dump returns the statements, one a line, that make the stand-in's tables and rows again.
func (s *StandIn) Dump() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.publish()
	var out strings.Builder
	for _, schema := range slices.Sorted(maps.Keys(s.databases)) {
		fmt.Fprintf(&out, "CREATE DATABASE `%s`;\n", schema)
		for _, name := range slices.Sorted(maps.Keys(s.databases[schema].tables)) {
			t := s.table(schema, name)
			fmt.Fprintf(&out, "CREATE TABLE `%s`.`%s` %s;\n", schema, name, s.definition(t))
			for _, key := range slices.Sorted(maps.Keys(t.rows)) {
				values := slices.Repeat([]string{"NULL"}, len(t.columns))
				for i, cell := range t.rows[key] {
					if c := t.columns[i]; cell != nil && (c.textual() || strings.HasPrefix(c.kind, "DATE")) {
						values[i] = literal(*cell)
					} else if cell != nil {
						values[i] = "CAST(" + literal(*cell) + " AS " + c.kind + ")"
					}
				}
				fmt.Fprintf(&out, "INSERT INTO `%s`.`%s` VALUES (%s);\n", schema, name, strings.Join(values, ", "))
			}
		}
	}
	return out.String()
}

func (s *StandIn) definition(t *table) string {
	var names, columns, properties []string
	for _, c := range t.columns {
		declared := c.kind
		switch {
		case c.kind == "VARCHAR":
			declared += fmt.Sprintf("(%d)", c.size)
		case c.kind == "DECIMAL":
			declared += fmt.Sprintf("(%d, %d)", c.size, c.scale)
		case c.kind == "DATETIME" && s.doris:
			declared += fmt.Sprintf("(%d)", c.scale)
		}
		if c.notNull {
			declared += " NOT"
		}
		names, columns = append(names, "`"+c.name+"`"), append(columns, fmt.Sprintf("`%s` %s NULL COMMENT %s", c.name, declared, literal(c.comment)))
	}
	text := fmt.Sprintf("(%s) %s KEY (%s) DISTRIBUTED BY HASH (%[3]s)", strings.Join(columns, ", "), t.model, strings.Join(names[:t.keys], ", "))
	for _, key := range slices.Sorted(maps.Keys(t.properties)) {
		properties = append(properties, literal(key)+" = "+literal(t.properties[key]))
	}
	if properties != nil {
		text += " PROPERTIES (" + strings.Join(properties, ", ") + ")"
	}
	return text
}
