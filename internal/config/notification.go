package config

// Notification is a webhook. The URL may hold a credential: show Redact(URL).
type Notification struct {
	ID  string
	URL string
	// SigningKey is nil if deliveries are not signed.
	SigningKey *Secret
}

func (l *loader) readNotifications(list value) {
	for _, v := range l.notifications.objects(list) {
		v, id := v.identify("notification", "id")
		n := &Notification{ID: id}
		v.private = true
		v.fields(keys{
			"id":          handled,
			"type":        into(new(string), oneOf("webhook")),
			"url":         into(&n.URL, value.httpURL),
			"signing_key": func(key value) { n.SigningKey = new(l.secret(key)) },
		}, "id", "type", "url")
		l.notifications.add(v, id, "", n)
	}
}

func (l *loader) notification(ref value) *Notification {
	n, _ := l.notifications.find(ref, "notification", ref.name(), "")
	return n
}
