package config

import (
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"
)

// MaxNameBytes is the longest network name, relayer id or signer id. Escaped
// threefold, it still fits the 255 bytes of a NATS consumer's name.
const MaxNameBytes = 64

const (
	maxLabelBytes = 256
	maxPathBytes  = 4096
)

func (v value) boolean() bool {
	return v.is(kindBool, "true or false") && strings.EqualFold(v.node.text, "true")
}

// verbatim reads any text, as a passphrase may be.
func (v value) verbatim() string {
	if !v.is(kindScalar, "text") {
		return ""
	}
	return v.node.text
}

// text reads text that is safe to print.
func (v value) text(maxBytes int) string {
	s := v.verbatim()
	switch {
	case len(s) > maxBytes:
		v.failf("longer than the limit of %d bytes", maxBytes)
	case strings.ContainsFunc(s, unprintable):
		v.failf("has a control or invisible character")
	default:
		return s
	}
	return ""
}

// word reads text that something is looked up by, where a stray space would go unseen.
func (v value) word(maxBytes int) string {
	if v.node.kind == kindScalar && v.node.text == "" {
		v.failf("must not be empty")
	}
	s := v.text(maxBytes)
	if s != strings.TrimSpace(s) {
		v.failf("starts or ends with a space")
		return ""
	}
	return s
}

func (v value) label() string { return v.text(maxLabelBytes) }

func (v value) name() string { return v.word(MaxNameBytes) }

func oneOf[T ~string](choices ...T) func(value) T {
	return func(v value) T {
		if v.node.kind == kindScalar && slices.Contains(choices, T(v.node.text)) {
			return T(v.node.text)
		}
		words := make([]string, len(choices))
		for i, c := range choices {
			words[i] = string(c)
		}
		v.failf("must be one of %s", strings.Join(words, ", "))
		return ""
	}
}

func (v value) address() common.Address {
	if !v.is(kindScalar, "an address") {
		return common.Address{}
	}
	digits, prefixed := strings.CutPrefix(v.node.text, "0x")
	if !prefixed || len(digits) != 2*common.AddressLength || !common.IsHexAddress(v.node.text) {
		v.failf("must be an address: 0x and 40 hex digits")
		return common.Address{}
	}
	address := common.HexToAddress(digits)
	mixedCase := digits != strings.ToLower(digits) && digits != strings.ToUpper(digits)
	if mixedCase && address.Hex() != v.node.text {
		v.failf("%s fails its mixed-case checksum; look for a typo", v.node.text)
	}
	return address
}
