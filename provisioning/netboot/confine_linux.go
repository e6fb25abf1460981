package netboot

import (
	"fmt"
	"os"
	"syscall"

	seccomp "github.com/elastic/go-seccomp-bpf"
	"golang.org/x/sys/unix"
)

const nobody = 65534

// confine leaves this process only what Go and UDP need. It can then open no file, start no program, reach no
// other process and make no connection, so the host's keys are out of its reach although its user owns them.
func confine() error {
	if os.Geteuid() == 0 {
		// These fail in a user namespace that has no other user. The filter holds either way.
		_, _, _ = syscall.Setgroups(nil), syscall.Setgid(nobody), syscall.Setuid(nobody)
	}
	is := func(argument uint32, value int) seccomp.Condition {
		return seccomp.Condition{Argument: argument, Operation: seccomp.Equal, Value: uint64(value)}
	}
	const udp = unix.SOCK_DGRAM | unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC
	allowed := seccomp.SyscallGroup{
		Action: seccomp.ActionAllow,
		Names: []string{
			"read", "write", "close", "exit", "exit_group", "clone", "futex", "gettid", "getpid", "getrandom",
			"mmap", "munmap", "mprotect", "madvise", "sched_yield", "sched_getaffinity", "nanosleep", "clock_gettime",
			"rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "sigaltstack", "restart_syscall", "epoll_ctl", "epoll_pwait",
			"bind", "getsockname", "getsockopt", "setsockopt", "sendto", "sendmsg", "recvfrom", "recvmsg",
		},
		NamesWithCondtions: []seccomp.NameWithConditions{
			{Name: "socket", Conditions: []seccomp.Condition{is(0, unix.AF_INET), is(1, udp)}},
			{Name: "tgkill", Conditions: []seccomp.Condition{is(0, os.Getpid())}},
		},
	}
	err := seccomp.LoadFilter(seccomp.Filter{
		NoNewPrivs: true, Flag: seccomp.FilterFlagTSync,
		Policy: seccomp.Policy{DefaultAction: seccomp.ActionErrno, Syscalls: []seccomp.SyscallGroup{allowed}},
	})
	if err != nil {
		return fmt.Errorf("cannot confine the listener: %w", err)
	}
	return nil
}
