// Package background settles whether the terminal is dark, without asking it.
//
// Bubble Tea's init asks, and waits five seconds if no answer comes, whatever the
// command. Go initialises packages in the order of their import paths, as far as
// their imports allow, so this one runs first as long as it imports nothing that
// Bubble Tea does not.
package background

import "github.com/charmbracelet/lipgloss"

// The answer changes nothing: the theme's colours read on either background.
func init() { lipgloss.SetHasDarkBackground(true) }
