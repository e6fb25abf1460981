//go:build linux && integration

package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"playpen/internal/cli/home"
	"playpen/storage/share"
)

// openSSH starts a stock client with the reader's key, and the host's key pinned.
func (r *rig) openSSH(program, key string, args ...string) *process {
	r.write("known_hosts",
		fmt.Sprintf("[127.0.0.1]:%d %s", r.port, r.read(filepath.Join(string(r.home.Keys()), "ssh.pub"))))
	return r.start(program, slices.Concat([]string{
		"-F", "none", "-i", key, "-o", "Port=" + strconv.Itoa(r.port), "-o", "UserKnownHostsFile=known_hosts",
		"-o", "BatchMode=yes", "-o", "IdentitiesOnly=yes", "-o", "StrictHostKeyChecking=yes",
	}, args)...)
}

func TestStockClientsReadAndCannotWrite(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	r.publishSample()
	before := snapshot(t, string(r.home.Share()))
	for _, kind := range []string{"ed25519", "rsa", "ecdsa", "stranger"} {
		r.start("ssh-keygen", "-q", "-N", "", "-t", strings.Replace(kind, "stranger", "ed25519", 1), "-f", kind).exits(0)
		if kind != "stranger" {
			r.playpen("invite", "--key", kind+".pub", kind).exits(0)
		}
	}
	const host, files = "anyone@127.0.0.1", "/scripts/sample/files"
	sftp := func(key, command string) *process {
		return r.openSSH("sftp", key, "-b", r.write("batch", command), host)
	}
	rclone := func(args ...string) *process {
		return r.start("rclone",
			append(args, "--config=", "--retries=1", "--low-level-retries=1", "--sftp-host=127.0.0.1", "--sftp-user=x",
				"--sftp-port="+strconv.Itoa(r.port), "--sftp-key-file=ecdsa", "--sftp-known-hosts-file=known_hosts")...)
	}
	sftp("ed25519", "get -r "+files+" by-sftp").exits(0)
	r.openSSH("scp", "rsa", "-r", host+":"+files, "by-scp").exits(0)
	rclone("copy", ":sftp:"+files, "by-rclone").exits(0)
	for _, copy := range []string{"by-sftp", "by-scp", "by-rclone"} {
		r.start("diff", "-r", "sample", copy).exits(0)
	}

	const file = files + "/main.sh"
	for _, command := range []string{
		"put batch " + file, "put batch /new", "rm " + file, "mkdir /scripts/new", "rmdir " + files, "rename " + file + " /x",
		"chmod 777 " + file, "chown 1 " + file, "ln " + file + " /x", "ln -s /etc/passwd /x", "get /etc/passwd",
		"get ../keys/signing.key",
	} {
		sftp("ed25519", command).fails()
	}
	r.openSSH("scp", "rsa", "batch", host+":"+file).fails()
	r.openSSH("scp", "rsa", "-O", "batch", host+":"+file).fails()
	rclone("copy", "batch", ":sftp:"+files).fails()
	rclone("delete", ":sftp:"+files).fails()
	r.openSSH("ssh", "rsa", host).fails().says("shell request failed")
	r.openSSH("ssh", "rsa", host, "id").fails().says("exec request failed")
	r.openSSH("ssh", "rsa", "-W", r.address(), host).fails().says("prohibited")
	r.openSSH("ssh", "rsa", "-N", "-o", "ExitOnForwardFailure=yes", "-R", "127.0.0.1:0:"+r.address(), host).fails().
		says("forwarding failed")
	sftp("stranger", "ls").fails().says("Permission denied")
	r.playpen("revoke", "ed25519").exits(0)
	sftp("ed25519", "ls").fails().says("Permission denied")
	if !maps.Equal(snapshot(t, string(r.home.Share())), before) {
		t.Error("the share has changed")
	}
}

func TestCosignVerifiesOffline(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	r.publishSample()
	r.playpen("run", "--published", "sample").exits(0)
	r.playpen("verify", "last", "--export", "proof").exits(0)
	item := must(r.home.Share().Lookup(share.Scripts, share.Name{Base: "sample"}))(t)
	script, index := r.home.Share().Blobs().Path(item.Bundle.Digest), r.home.Share().Blobs().Path(item.Index.Digest)

	cosign := func(key home.KeyName, kind, bundle, file string) *process {
		// In a network namespace with nothing in it.
		return r.start("unshare", "--net", "cosign", "verify-blob-attestation", "--key", r.home.Keys().PublicKeyFile(key),
			"--insecure-ignore-tlog",
			"--type", "urn:playpen:"+kind+":v1", "--bundle", bundle, file)
	}
	cosign(home.SigningKey, "script", script, "sample/main.sh").exits(0).says("Verified OK")
	cosign(home.SigningKey, "script", script, index).exits(0)
	cosign(home.SigningKey, "job", "proof/job.json", "sample/main.sh").exits(0)
	cosign(home.ReceiptKey, "receipt", "proof/receipt.json", "proof/stdout").exits(0).says("Verified OK")
	cosign(home.ReceiptKey, "receipt", "proof/receipt.json", "proof/results.json").exits(0)

	changed := func(bundle, old, new string) string {
		return r.write("changed.json", string(editStatement(t, must(os.ReadFile(r.path(bundle)))(t), old, new)))
	}
	cosign(home.SigningKey, "script", script, r.write("other.sh", honest+" ")).fails()
	cosign(home.SigningKey, "script", changed(script, "600000", "900000"), "sample/main.sh").fails()
	cosign(home.ReceiptKey, "script", script, "sample/main.sh").fails()
	cosign(home.ReceiptKey, "receipt", "proof/receipt.json", r.write("other", "executed?\n")).fails()
	cosign(home.ReceiptKey, "receipt", changed("proof/receipt.json", "laptop", "laptoq"), "proof/stdout").fails()
}
