// Package theme holds the colours, and the text helpers, that every view shares.
package theme

import (
	"io"

	"github.com/charmbracelet/lipgloss"
	"github.com/muesli/termenv"
)

// Theme names styles by what they mean. No view tells two things apart by style alone.
type Theme struct {
	Title  lipgloss.Style
	Muted  lipgloss.Style // labels, borders and what is at rest
	Accent lipgloss.Style // the selection, keys and charts
	Good   lipgloss.Style
	Warn   lipgloss.Style
	Bad    lipgloss.Style
	// Renderer makes further styles for the same output.
	Renderer *lipgloss.Renderer
}

// The palette is mid-tones on the terminal's own background, so it reads on
// light and dark alike and the terminal is never asked which it is.
const (
	Grey  = lipgloss.Color("244")
	Blue  = lipgloss.Color("32")
	Green = lipgloss.Color("35")
	Amber = lipgloss.Color("172")
	Red   = lipgloss.Color("167")
)

// New returns the theme. Without colour, its styles write no escape sequence.
func New(color bool) Theme {
	r := lipgloss.NewRenderer(io.Discard)
	r.SetHasDarkBackground(true)
	r.SetColorProfile(termenv.Ascii)
	if color {
		r.SetColorProfile(termenv.ANSI256)
	}
	in := func(c lipgloss.Color) lipgloss.Style { return r.NewStyle().Foreground(c) }
	return Theme{
		Title: r.NewStyle().Bold(true), Muted: in(Grey), Accent: in(Blue),
		Good: in(Green), Warn: in(Amber), Bad: in(Red), Renderer: r,
	}
}

// Hint shows a key and what it does.
func (t Theme) Hint(key, does string) string {
	return t.Accent.Bold(true).Render(key) + " " + t.Muted.Render(does)
}
