//go:build linux && integration

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	linkedFiles = "/scripts/linked/files"
	// linkedBytes is the size of that script as df shows it: its files in whole blocks, and one block more.
	linkedBytes = 75 * 4096
)

// servesLinkedScript returns a host with a script that has links of each kind, and a reader whose key is in "key".
func servesLinkedScript(t *testing.T) *rig {
	r, _ := served(t)
	r.write("linked/main.sh", "echo hello\n")
	r.write("linked/data/v2/note.txt", "0123456789")
	r.write("linked/data/é large.bin", noise(4, 300_000))
	for link, target := range map[string]string{
		"latest":     "data/v2",
		"note":       "latest/note.txt",
		"data/v2/up": "../../main.sh",
	} {
		check(t, os.Symlink(target, r.path("linked/"+link)))
	}
	r.playpen("publish", "linked").exits(0)
	r.start("ssh-keygen", "-q", "-N", "", "-t", "ed25519", "-f", "key").exits(0)
	r.playpen("invite", "--key", "key.pub", "reader").exits(0)
	r.write("known_hosts",
		fmt.Sprintf("[127.0.0.1]:%d %s", r.port, r.read(filepath.Join(string(r.home.Keys()), "ssh.pub"))))
	return r
}

func TestOpenSSHGetsAnAnswerToAllThatItMayAsk(t *testing.T) {
	t.Parallel()
	r := servesLinkedScript(t)
	sftp := func(commands string, flags ...string) *process {
		batch := r.write("batch", "cd "+linkedFiles+"\n"+commands)
		return r.openSSH("sftp", "key", append(flags, "-b", batch, "x@127.0.0.1")...)
	}
	sftp("df\ndf -h /\ndf -i latest").exits(0).shows(fmt.Sprint(" ", linkedBytes/1024, " ")).shows("100%")
	sftp("df nowhere").fails()
	sftp("cd latest\npwd\nls -l").exits(0).shows("directory: " + linkedFiles + "/data/v2\n").shows("note.txt")
	sftp("ls -ln latest/*.txt").exits(0).shows("latest/note.txt")

	r.write("resumed", "01234")
	sftp("get note a\nget -p latest/up b\nget -r latest/ c\nreget latest/note.txt resumed").exits(0)
	sftp("get data/*.bin large", "-B", "262144", "-R", "256").exits(0)
	for copied, original := range map[string]string{
		"a": "note", "b": "main.sh", "c/note.txt": "note", "resumed": "note", "large": "data/é large.bin",
	} {
		if r.read(copied) != r.read("linked/"+original) {
			t.Errorf("%s differs from %s", copied, original)
		}
	}
	r.openSSH("scp", "key", "-r", "x@127.0.0.1:"+linkedFiles+"/latest", "by-scp").exits(0)
	r.start("diff", "-r", "linked/latest", "by-scp").exits(0)

	// Each extension that the share advertises is either answered or refused as a change, and never unsupported.
	changes := map[string]string{"hardlink@openssh.com": "ln main.sh x", "posix-rename@openssh.com": "rename main.sh x"}
	advertised := 0
	for line := range strings.Lines(sftp("pwd", "-vv").exits(0).stderr.String()) {
		if !strings.Contains(line, "server extension") && !strings.Contains(line, "supports extension") {
			continue
		}
		advertised++
		name := strings.Split(line, `"`)[1]
		if command, isChange := changes[name]; isChange {
			sftp(command).fails().says("Permission denied")
		} else if name != "statvfs@openssh.com" {
			t.Errorf("nothing tests the extension %s", name)
		}
	}
	if advertised == 0 {
		t.Error("sftp named no extension")
	}
}

func TestRcloneGetsAnAnswerToAllThatItMayAsk(t *testing.T) {
	t.Parallel()
	r := servesLinkedScript(t)
	rclone := func(args ...string) *process {
		return r.start("rclone", append(args, "--config=", "--retries=1", "--low-level-retries=1",
			"--sftp-host=127.0.0.1", "--sftp-user=x", "--sftp-port="+strconv.Itoa(r.port),
			"--sftp-key-file=key", "--sftp-known-hosts-file=known_hosts")...)
	}
	type usage struct{ Total, Used, Free int64 }
	if got := decode[usage](rclone("about", "--json", ":sftp:/").exits(0)); got != (usage{linkedBytes, linkedBytes, 0}) {
		t.Errorf("rclone about says %+v", got)
	}
	rclone("cat", "--offset=2", "--count=3", ":sftp:"+linkedFiles+"/latest/note.txt").exits(0).prints("234")
	rclone("copy", ":sftp:"+linkedFiles, "copy").exits(0)
	r.start("diff", "-r", "linked", "copy").exits(0)
	rclone("check", "copy", ":sftp:"+linkedFiles).exits(0)
}

func TestCurlGetsAnAnswerToAllThatItMayAsk(t *testing.T) {
	t.Parallel()
	r := servesLinkedScript(t)
	pin := strings.TrimPrefix(ssh.FingerprintSHA256(must(r.home.Keys().SSHKey())(t).PublicKey()), "SHA256:")
	curl := func(path string, flags ...string) *process {
		// --insecure turns off known_hosts alone, whose place the pin takes.
		return r.start("curl", append(flags, "-sS", "--insecure", "--hostpubsha256", pin, "--user", "x:",
			"--key", "key", "--pubkey", "key.pub", "sftp://"+r.address()+path)...)
	}
	curl(linkedFiles + "/latest/note.txt").exits(0).prints("0123456789")
	curl("/~"+linkedFiles+"/note", "--range", "2-4").exits(0).prints("234")
	curl(linkedFiles + "/latest/").exits(0).shows("up -> ../../main.sh")
	curl("/", "--quote", "statvfs /scripts", "--dump-header", "-").exits(0).shows("f_bavail: 0\n").
		shows("f_namemax: 255\n")
	curl(linkedFiles+"/new", "--upload-file", "key.pub").fails().says("Permission denied")
}

func TestTheShareMountsWithSSHFS(t *testing.T) {
	t.Parallel()
	r := servesLinkedScript(t)
	mount := r.path("mount")
	check(t, os.Mkdir(mount, 0o755))
	// sshfs starts ssh in another folder, and cannot pass it an option with a space.
	config := r.write("ssh_config", fmt.Sprintf("Port %d\nIdentityFile %q\nUserKnownHostsFile %q\nBatchMode yes\n",
		r.port, r.path("key"), r.path("known_hosts")))
	r.start("sshfs", "-f", "-F", r.path(config), "x@127.0.0.1:/", mount)
	t.Cleanup(func() { _ = exec.Command("fusermount3", "-uz", mount).Run() })
	files := mount + linkedFiles
	within(t, time.Minute, "the share is mounted", func() bool {
		_, err := os.Stat(files)
		return err == nil
	})
	// Newer versions of sshfs refuse a link with ".." in it.
	r.start("diff", "-r", "--no-dereference", "--exclude=up", "linked", files).exits(0)
	r.start("cat", files+"/note").exits(0).prints("0123456789")
	r.start("stat", "--format=%s", files+"/latest").exits(0).prints(fmt.Sprintln(len("data/v2")))
	r.start("stat", "--file-system", "--format=%b %a", mount).exits(0).prints(fmt.Sprintln(linkedBytes/4096, 0))
	r.start("touch", files+"/new").fails().says("Permission denied")
}
