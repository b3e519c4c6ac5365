package config

import (
	"net/url"
	"strconv"
	"strings"
	"unicode"
)

const maxURLBytes = 4096

func (v value) endpoint() Endpoint {
	e := Endpoint{Weight: defaultWeight}
	if v.node.kind != kindObject {
		e.URL = v.httpURL()
		return e
	}
	v.fields(keys{
		"url":                 into(&e.URL, value.httpURL),
		"weight":              into(&e.Weight, within[int](weightRange)),
		"requests_per_second": into(&e.RequestsPerSecond, within[int](rateRange)),
	}, "url")
	return e
}

func (v value) httpURL() string { return v.url("http") }

func (v value) wsURL() string { return v.url("ws") }

// url reads a URL of the scheme or its TLS twin. It never passes on url.Parse's
// error, which quotes the whole URL.
func (v value) url(scheme string) string {
	raw := v.word(maxURLBytes)
	if raw == "" {
		return ""
	}
	u, err := url.Parse(raw)
	switch {
	case strings.Contains(raw, "${"):
		v.failf("has ${…}, but variables are not expanded in URLs")
	case err != nil || u.Hostname() == "" || !validPort(u.Port()) || strings.ContainsFunc(raw, unicode.IsSpace):
		v.failf("must be a URL of the form %s(s)://host[:port][/path]", scheme)
	case u.Scheme != scheme && u.Scheme != scheme+"s":
		v.failf("must start with %s:// or %[1]ss://, unlike %s", scheme, Redact(raw))
	}
	return raw
}

func validPort(port string) bool {
	_, err := strconv.ParseUint(port, 10, 16)
	return port == "" || err == nil
}
