package driver

// Flags holds the value of each flag that was given, by its name: a string, an int or a bool.
type Flags map[string]any

// Get stores the value of a flag in to, if the flag was given, and reports whether it was.
func Get[T any](flags Flags, name string, to *T) bool {
	value, given := flags[name]
	if given {
		*to = value.(T)
	}
	return given
}

// Require returns a UsageError for the first of the flags that was not given.
func (f Flags) Require(names ...string) error {
	for _, name := range names {
		if _, given := f[name]; !given {
			return UsageError("--" + name + " is missing")
		}
	}
	return nil
}

// A UsageError is a mistake on the command line. The front end adds where to find help.
type UsageError string

func (e UsageError) Error() string { return string(e) }
