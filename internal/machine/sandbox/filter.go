//go:build linux

package sandbox

import (
	"cmp"
	"runtime"
	"slices"
	"unsafe"

	"github.com/elastic/go-seccomp-bpf/arch"
	"github.com/moby/profiles/seccomp"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Offsets in struct seccomp_data. An argument's is that of its lower half, which is
// all that the kernel reads of those that are judged here.
const (
	atNumber = 0
	atArch   = 4
	atArg    = 16
)

var (
	allow   = bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}
	refuse  = bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)}
	unknown = bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)}
)

const newNamespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
	unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP

// filterCalls puts this thread, and all that it starts, under a default-deny filter.
// A job that is pinned may not choose other processors.
func filterCalls(pinned bool) error {
	machine, err := arch.GetInfo("")
	if err != nil {
		return err
	}
	program := slices.Concat(
		// The numbers of 32-bit calls mean other things.
		[]bpf.Instruction{load(atArch), bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(machine.ID), SkipTrue: 1}, unknown},
		[]bpf.Instruction{load(atNumber)},
		// Its flags are out of a filter's sight, and C libraries fall back on clone.
		when(unix.SYS_CLONE3, unknown),
		when(unix.SYS_CLONE, load(atArg), bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: newNamespaces, SkipFalse: 1}, refuse, allow),
		when(unix.SYS_IOCTL, oneOf(1, refuse, allow, unix.TIOCSTI, unix.TIOCLINUX)...),
		when(unix.SYS_SOCKET, slices.Concat(
			[]bpf.Instruction{load(atArg)},
			when(unix.AF_NETLINK, oneOf(2, allow, refuse, unix.NETLINK_ROUTE)...),
			oneOf(0, allow, refuse, unix.AF_UNIX, unix.AF_INET, unix.AF_INET6))...),
		when(unix.SYS_SOCKETPAIR, oneOf(0, allow, refuse, unix.AF_UNIX)...),
		// To ask for it, to reset it, and to turn off address randomisation as debuggers do.
		when(unix.SYS_PERSONALITY, oneOf(0, allow, refuse, 0xffffffff, 0, 0x0040000)...),
	)
	if pinned {
		program = append(program, when(unix.SYS_SCHED_SETAFFINITY, refuse)...)
	}
	raw, err := bpf.Assemble(append(program, onlyThese(ordinaryCalls(machine, runtime.GOARCH))...))
	if err != nil {
		return err
	}
	filter := unix.SockFprog{Len: uint16(len(raw)), Filter: (*unix.SockFilter)(unsafe.Pointer(&raw[0]))}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&filter)))
	if errno != 0 {
		return errno
	}
	return nil
}

// otherSpellings has the calls that a table of numbers may name differently from the kernel and Docker.
var otherSpellings = map[string]string{"newfstatat": "fstatat"}

// ordinaryCalls returns the numbers of ordinaryNames, sorted. Docker's names cover every
// architecture, so many have no number here. A test checks that none of those is a real call.
func ordinaryCalls(machine *arch.Info, goarch string) (numbers []uint32) {
	for _, name := range ordinaryNames(goarch) {
		number, found := machine.SyscallNames[name]
		if !found {
			number, found = machine.SyscallNames[otherSpellings[name]]
		}
		if found {
			numbers = append(numbers, uint32(number))
		}
	}
	slices.Sort(numbers)
	return slices.Compact(numbers)
}

// ordinaryNames returns what Docker lets a container with no capabilities call with any arguments.
func ordinaryNames(goarch string) (names []string) {
	for _, rule := range seccomp.DefaultProfile().Syscalls {
		only := cmp.Or(rule.Includes, &seccomp.Filter{})
		appliesHere := len(only.Arches) == 0 || slices.Contains(only.Arches, goarch)
		if rule.Action == "SCMP_ACT_ALLOW" && len(rule.Args) == 0 && len(only.Caps) == 0 && appliesHere {
			names = append(names, rule.Names...)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "modify_ldt" })
}

// onlyThese allows the sorted numbers, run by run. A call that is newer than all of them
// is said not to exist, so that programs fall back on an older one.
func onlyThese(numbers []uint32) (program []bpf.Instruction) {
	for i, n := range numbers {
		if i == 0 || numbers[i-1] != n-1 {
			program = append(program, bpf.JumpIf{Cond: bpf.JumpGreaterOrEqual, Val: n, SkipTrue: 1}, refuse)
		}
		if i == len(numbers)-1 || numbers[i+1] != n+1 {
			program = append(program, bpf.JumpIf{Cond: bpf.JumpGreaterThan, Val: n, SkipTrue: 1}, allow)
		}
	}
	return append(program, unknown)
}

func load(offset uint32) bpf.Instruction { return bpf.LoadAbsolute{Off: offset, Size: 4} }

// when runs then, which must return, if the loaded value is that one.
func when(value uint32, then ...bpf.Instruction) []bpf.Instruction {
	return append([]bpf.Instruction{bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipFalse: uint8(len(then))}}, then...)
}

// oneOf returns yes if that argument is among values, and otherwise no.
func oneOf(argument uint32, yes, no bpf.Instruction, values ...uint32) []bpf.Instruction {
	program := []bpf.Instruction{load(atArg + 8*argument)}
	for _, value := range values {
		program = append(program, when(value, yes)...)
	}
	return append(program, no)
}
