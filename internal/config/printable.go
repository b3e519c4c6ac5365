package config

import (
	"strconv"
	"strings"
	"unicode"
)

// unprintable reports whether a terminal could take r as something other than
// text. The two joiners are part of ordinary spelling in Persian and in emoji.
func unprintable(r rune) bool {
	return !unicode.IsGraphic(r) && r != '\u200c' && r != '\u200d'
}

// printable escapes what is unprintable in s.
func printable(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unprintable(r) {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
