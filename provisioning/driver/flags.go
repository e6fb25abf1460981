package driver

import "github.com/urfave/cli/v2"

// ImageFlag is the flag of the drivers that work from a golden image.
func ImageFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "image", Category: "qemu, netboot or manual",
		Usage: "the golden `IMAGE` to reset to; qemu needs one built without --for, and " +
			"the others one that was made for this machine",
	}
}

// RestoreFlags are those of the drivers under which a rescue system restores a disk. Setup itself acts on them.
func RestoreFlags() []cli.Flag {
	const category = "netboot or manual"
	return []cli.Flag{
		ImageFlag(),
		&cli.StringFlag{
			Name: "disk", Category: category, Usage: "restore the disk whose serial number is `SERIAL`",
			DefaultText: "the one that the rescue stick has reported",
		},
		&cli.BoolFlag{
			Name: "quick", Category: category,
			Usage: "skip free space, and any part of the disk past the end of the image",
		},
	}
}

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
