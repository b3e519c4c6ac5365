package config

import (
	"net/url"
	"strings"
)

// Redact returns a URL's scheme, host and port, followed by "/[redacted]" if
// there was more. Providers put API keys in the userinfo, the path and the query.
func Redact(rawURL string) string {
	u, err := url.Parse(rawURL)
	if err != nil || u.Scheme == "" || u.Host == "" {
		return "[redacted]"
	}
	// An unescaped "/", "?" or "#" in a password makes the userinfo parse as the host.
	if u.User == nil && strings.Contains(rawURL, "@") {
		return u.Scheme + "://[redacted]"
	}
	origin := u.Scheme + "://" + printable(u.Host)
	if u.User != nil || (u.Path != "" && u.Path != "/") || u.RawQuery != "" || u.Fragment != "" {
		return origin + "/[redacted]"
	}
	return origin
}
