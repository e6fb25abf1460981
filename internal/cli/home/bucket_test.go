package home

import (
	"os"
	"strings"
	"testing"
)

const (
	someBucket  = "[bucket]\nname = \"results\"\ncredentials_file = \"my é keys\"\n"
	someSecrets = "aws_access_key_id = id\naws_secret_access_key = s3cret/+=\n"
	someCA      = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
)

func outsideBucket(t *testing.T, config, credentials string) (OutsideBucket, error) {
	h := Host(t.TempDir())
	for name, content := range map[string]string{
		"config.toml": config, "my é keys": credentials, "both.pem": someCA +
			strings.ReplaceAll(someCA, "CERTIFICATE", "PRIVATE KEY"),
	} {
		if err := os.WriteFile(h.path(name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	c, err := h.Config()
	if err != nil {
		return OutsideBucket{}, err
	}
	return h.OutsideBucket(c)
}

func TestCredentialsAsPeopleSaveThem(t *testing.T) {
	for _, file := range []string{
		someSecrets,
		"\uFEFF; note\r\n[Default] # mine\r\n" + strings.ReplaceAll(someSecrets, "\n", " \r\n") +
			"region = x\r\n[other]\r\naws_access_key_id = no\r\n",
		"export AWS_ACCESS_KEY_ID='id'\nAWS_SECRET_ACCESS_KEY=\"s3cret/+=\"",
	} {
		got, err := outsideBucket(t, someBucket+`endpoint = "S3.example:9000/"`, file)
		if err != nil || got.Key != (accessKey{"id", "s3cret/+="}) || got.GrantKey != (accessKey{}) ||
			got.Endpoint != "https://s3.example:9000" || got.ViaHost {
			t.Errorf("%q: %+v, %v", file, got, err)
		}
	}
}

func TestMachinesGetNeitherAPrivateKeyNorALoopbackAddress(t *testing.T) {
	got, err := outsideBucket(t, "listen = \"0.0.0.0\"\n"+someBucket+
		"endpoint = \"http://[::1]:3900\"\nca_file = \"both.pem\"", someSecrets+"[grant]\n"+someSecrets)
	if err != nil || string(got.Authority) != someCA || !got.ViaHost || got.GrantKey != got.Key {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestBucketMistakesAreNamedWithoutTheSecret(t *testing.T) {
	good := someBucket + "endpoint = \"s3.example\"\n"
	for _, c := range []struct{ config, credentials, want string }{
		{someBucket, someSecrets, "needs endpoint"},
		{someBucket + `endpoint = "https://s3.example/results"`, someSecrets, "leave out the bucket's name"},
		{someBucket + `endpoint = "https://id:s3cret@s3.example"`, someSecrets, "any password"},
		{someBucket + `endpoint = "s3://results"`, someSecrets, "not an address"},
		{strings.Replace(good, "results", "results/sub", 1), someSecrets, "the name alone"},
		{good + `region = "eu west"`, someSecrets, "region is"},
		{good + `secret = "x"`, someSecrets, `line 5: unknown setting "bucket.secret"`},
		{good + `port = 7000`, someSecrets, "move that line above [bucket]"},
		{good + `ca_file = "my é keys"`, someSecrets, "must hold PEM certificates"},
		{strings.Replace(good, "my é", "no", 1), someSecrets, "no such file"},
		{good, "id:s3cret", "line 1: expected"},
		{good, "[work]\n" + someSecrets, "no key under [default]"},
		{good, someSecrets + "[grant]\naws_access_key_id = id", "no key under [grant]"},
		{good, "aws_access_key_id = id\naws_secret_access_key = “s3cret”", "line 2: the value has"},
		{good, someSecrets + "aws_session_token = s3cret", "temporary key"},
	} {
		if _, err := outsideBucket(t, c.config, c.credentials); err == nil || !strings.Contains(err.Error(), c.want) ||
			strings.Contains(err.Error(), "s3cret") {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
