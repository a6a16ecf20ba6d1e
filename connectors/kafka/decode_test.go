package kafka

import (
	"slices"
	"testing"

	"cdc/pipeline/change"
)

func TestDecimalsAreReadInOneSpelling(t *testing.T) {
	for text, want := range map[string]string{
		`1.50`: "1.50", `-0.05`: "-0.05", `1.505`: "1.505", `1.5`: "1.50", `7`: "7.00", `"007.10"`: "7.10", `"7."`: "7.00", `".25"`: "0.25",
		`1.25e1`: "12.50", `"+1.00"`: "1.00", `"1.2.3"`: "", `"-"`: "", `""`: "",
	} {
		v, err := new(style).parseDecimal(&change.Type{Kind: change.Decimal, Scale: 2}, raw(text))
		if string(v.B) != want || (err != nil) != (want == "") {
			t.Errorf("%s gave %q and %v, want %q", text, v.B, err, want)
		}
	}
}

func TestStringsEndAtAnUnescapedQuote(t *testing.T) {
	var got []string
	for item := range raw(`["", "\\", "\"", "a\\\"]", {"\\\\":"}"}]`).items {
		got = append(got, string(item))
	}
	if want := []string{`""`, `"\\"`, `"\""`, `"a\\\"]"`, `{"\\\\":"}"}`}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
