package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func withNotifications(ref, notifications string) string {
	return networks(root("a", "")) + "signers:\n" + signer("k", "k.json") + signer("l", "l.json") +
		"relayers: [{id: r, network: a, signer_id: k, notification_id: " + ref + "}, {id: quiet, network: a, signer_id: l}]\n" +
		"notifications: [" + notifications + "]\n"
}

func TestARelayerGetsTheNotificationThatItNames(t *testing.T) {
	const both = `{id: plain, type: webhook, url: "http://127.0.0.1:1"},
  {id: signed, type: webhook, url: "https://127.0.0.1:2/hook", signing_key: {type: env, value: UNSET}}`

	cfg := load(t, withNotifications("signed", both))
	assert.Equal(t, &Notification{ID: "signed", URL: "https://127.0.0.1:2/hook", SigningKey: &Secret{SecretEnv, "UNSET"}}, cfg.Relayers[0].Notification)
	assert.Nil(t, cfg.Relayers[1].Notification)
	assert.Empty(t, cfg.Warnings)

	assert.Equal(t, &Notification{ID: "plain", URL: "http://127.0.0.1:1"}, load(t, withNotifications("plain", both)).Relayers[0].Notification)
}

func TestBadNotificationsAreRefusedWithoutShowingASecret(t *testing.T) {
	const good = `{id: hook, type: webhook, url: "http://127.0.0.1:1"}`
	refused(t, withNotifications("hooks", good), `no notification is named "hooks"; did you mean "hook"?`)
	refused(t, withNotifications("hook", good+", "+good), "duplicate")
	refused(t, withNotifications("hook", "{id: hook}"), "type: missing", "url: missing")

	for notification, want := range map[string]string{
		`type: email, url: "http://127.0.0.1:1/hunter2"`:                 "type: must be one of webhook",
		`type: webhook, url: "ftp://me:hunter2@127.0.0.1:1/hunter2"`:     "url: must start with http:// or https://",
		`type: webhook, url: "http://127.0.0.1:1", signing_key: hunter2`: "signing_key: must be an object",
		`type: webhook, url: "http://127.0.0.1:1", hunter2: 1`:           "unknown key",
	} {
		assert.NotContains(t, refused(t, withNotifications("hook", "{id: hook, "+notification+"}"), want), "hunter2")
	}
}
