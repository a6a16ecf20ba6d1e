package standin

import "context"

// paimonKind is a warehouse in a folder, whatever the file's catalog. The sink refuses table properties that name a location.
var paimonKind = kind{
	keeps: []string{"partition.key", "table.properties.", "catalog.properties.table-default."},
	sink: func(_ context.Context, s *site) error {
		dir, err := s.newFolder()
		s.options["catalog.properties.metastore"], s.options["catalog.properties.warehouse"], s.Place = "filesystem", dir, "paimon in "+dir
		return err
	},
}
