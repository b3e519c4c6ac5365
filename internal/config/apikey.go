package config

// APIKey is a named bearer key with limits.
type APIKey struct {
	Name string
	Key  Secret
	// Relayers are those that it may use. Empty allows all.
	Relayers []string
	ReadOnly bool
	// RequestsPerSecond is its budget on each replica. Zero is no limit.
	RequestsPerSecond int
}

func (l *loader) readAPIKeys(list value) []APIKey {
	var (
		apiKeys []APIKey
		names   catalog[struct{}]
	)
	for _, v := range names.objects(list) {
		v, name := v.identify("API key", "name")
		names.add(v, name, "", struct{}{})
		key := APIKey{Name: name}
		v.private = true
		v.fields(keys{
			"name":                handled,
			"key":                 into(&key.Key, l.secret),
			"relayers":            into(&key.Relayers, l.relayerIDs),
			"read_only":           into(&key.ReadOnly, value.boolean),
			"requests_per_second": into(&key.RequestsPerSecond, within[int](rateRange)),
		}, "name", "key")
		apiKeys = append(apiKeys, key)
	}
	return apiKeys
}

func (l *loader) relayerIDs(v value) []string {
	if v.node.kind == kindList && v.blank() {
		v.failf("needs at least one relayer; leave it out to allow all")
	}
	return listOf(func(ref value) string {
		id := ref.name()
		l.relayers.find(ref, "relayer", id, "")
		return id
	})(v)
}
