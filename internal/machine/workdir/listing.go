//go:build linux

package workdir

import (
	"io/fs"
	"time"

	"playpen/internal/machine/sandbox"
)

// A Listing is how the files in the working folder of a live sandbox looked at one time.
type Listing struct {
	files map[string]*listed
	// searches counts the searches of the folder, and found the files that the last one has come across.
	searches, found int
	// taken is just before the tick in which the last search ended, and newest is when any of the files last changed.
	taken, newest time.Time
}

// A listed file has the stamp that it had in the search with that number.
type listed struct {
	stamp
	search int
}

// List notes how the files that match globs look now.
func List(box *sandbox.Sandbox, globs []string) (*Listing, error) {
	l := &Listing{files: map[string]*listed{}}
	w := walker{globs: globs, tooDeep: func(found) {}, skip: func(string, error) {}}
	w.visit = func(f found) { l.note(f.path, f) }
	return l, box.WithAccess(func(a sandbox.Access) error { return l.search(a, &w) })
}

// search has w go through the working folder. Its visit must call note.
func (l *Listing) search(a sandbox.Access, w *walker) error {
	l.searches, l.found = l.searches+1, 0
	err := walkAt(a, ".", w)
	l.taken = fileClock().Add(-time.Nanosecond)
	return err
}

// note records how a file looks, and reports whether that is new.
func (l *Listing) note(name string, info fs.FileInfo) (isNew bool) {
	file, now := l.files[name], stampOf(info)
	if file == nil {
		file = &listed{}
		l.files[name] = file
	}
	isNew = file.stamp != now
	if isNew && changeTime(info).After(l.newest) {
		l.newest = changeTime(info)
	}
	*file = listed{now, l.searches}
	l.found++
	return isNew
}

// takeMissed removes the files that the last search did not come across, and returns their names.
func (l *Listing) takeMissed() (names []string) {
	if l.found == len(l.files) {
		return nil
	}
	for name, file := range l.files {
		if file.search != l.searches {
			names = append(names, name)
			delete(l.files, name)
		}
	}
	return names
}

// Await returns once any change to a file is sure to show against l. Only one that has just changed needs a wait.
func (l *Listing) Await() {
	if l.newest.After(l.taken) {
		awaitFileClock(l.taken.Add(time.Nanosecond))
	}
}
