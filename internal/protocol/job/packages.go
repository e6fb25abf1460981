package job

import (
	"fmt"
	"regexp"
	"strings"

	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
)

// Files are what the statement of a wheel set or a container is about.
type Files struct {
	Name  string      `json:"name"`
	Index storage.Ref `json:"index"`
	// Size is the sum of the files' sizes. Equal files are stored once, and need count only once.
	Size int64 `json:"size"`
}

// Subjects implements signing.Predicate.
func (f Files) Subjects() []signing.Subject {
	return []signing.Subject{{Name: "index.json", Digest: f.Index.Digest}}
}

// Named returns f.
func (f Files) Named() Files { return f }

// A Package is what many jobs share: Wheels or a Container.
type Package interface {
	signing.Predicate
	Named() Files
	// Kind is where the share keeps it. It must work on the zero value.
	Kind() share.Kind
}

// VerifyPackage checks that bundle is a trusted signer's statement for that name and pin.
func VerifyPackage[T Package](
	bundle []byte, name share.Name, trusted ...signing.PublicKey,
) (signing.Verified[T], error) {
	v, err := signing.Verify[T](bundle, trusted...)
	if err == nil {
		err = name.Check(v.Predicate().Named().Name, v.Pin())
	}
	if err != nil {
		return signing.Verified[T]{}, err
	}
	return v, nil
}

// DefaultWheels is the set that a job gets if it names none, and NoWheels stands for no set.
const (
	DefaultWheels = "default"
	NoWheels      = "none"
)

// Wheels is a set of Python packages. Its index holds the .whl files.
type Wheels struct {
	Files
	Platform Platform `json:"platform"`
}

// PredicateType implements signing.Predicate.
func (Wheels) PredicateType() string { return "urn:playpen:wheels:v1" }

// Kind implements Package.
func (Wheels) Kind() share.Kind { return share.Wheels }

// Validate implements signing.Predicate.
func (w Wheels) Validate() error {
	if err := share.CheckName(w.Name); err != nil {
		return err
	}
	return w.Platform.Check()
}

// A Platform is the CPython on Linux that wheels are chosen for.
type Platform struct {
	// Python is such as 3.11.2, Arch such as x86_64, and Libc such as glibc-2.36 or musl-1.2.
	Python string `json:"python"`
	Arch   string `json:"arch"`
	Libc   string `json:"libc"`
}

// Check refuses a Platform that is not of that form. A machine reports it, so it may be hostile.
func (p Platform) Check() error {
	if ok, _ := regexp.MatchString(`^3\.\d\d?\.\d\d?/\w{1,16}/(glibc-2|musl-1)\.\d\d?$`, p.String()); !ok {
		return fmt.Errorf("%.80q is not a platform; write it like 3.11.2/x86_64/glibc-2.36", p)
	}
	return nil
}

// ParsePlatform reads what String writes.
func ParsePlatform(s string) (p Platform, _ error) {
	p.Python, s, _ = strings.Cut(strings.TrimSpace(s), "/")
	p.Arch, p.Libc, _ = strings.Cut(s, "/")
	return p, p.Check()
}

func (p Platform) String() string { return p.Python + "/" + p.Arch + "/" + p.Libc }

// Minor returns the version of Python without its last part, such as 3.11.
func (p Platform) Minor() string { return p.Python[:max(strings.LastIndex(p.Python, "."), 0)] }

// A Wheel is what the name of a .whl file says.
type Wheel struct {
	// Name is normalised, as package indexes have it.
	Name    string `json:"name"`
	Version string `json:"version"`
	// Pure says that it holds no machine code.
	Pure bool `json:"-"`
}

// ParseWheel reads the name of a .whl file.
func ParseWheel(file string) (Wheel, error) {
	if ok, _ := regexp.MatchString(`^\w[\w.]*(-[\w.+!]+){4,5}\.whl$`, file); !ok {
		return Wheel{}, fmt.Errorf("%.200q is not the name of a wheel", file)
	}
	parts := strings.Split(file, "-")
	words := strings.FieldsFunc(strings.ToLower(parts[0]), func(r rune) bool { return r == '_' || r == '.' })
	return Wheel{Name: strings.Join(words, "-"), Version: parts[1], Pure: strings.HasSuffix(file, "-none-any.whl")}, nil
}

func (w Wheel) String() string { return w.Name + "==" + w.Version }

// A Container is a root for jobs. Its index holds an image's layers, flattened.
type Container struct {
	Files
	// Image is the image's ID, as Docker and Podman show it.
	Image storage.Digest `json:"image"`
	// Arch is as Go names it, such as amd64.
	Arch string            `json:"arch"`
	Env  map[string]string `json:"env,omitempty"`
}

// PredicateType implements signing.Predicate.
func (Container) PredicateType() string { return "urn:playpen:container:v1" }

// Kind implements Package.
func (Container) Kind() share.Kind { return share.Containers }

// Validate implements signing.Predicate.
func (c Container) Validate() error {
	if err := share.CheckName(c.Name); err != nil {
		return err
	}
	return checkVariables(c.Env)
}

// Surroundings are what a Program has around it. The zero value is the machine's own
// system, with no network.
type Surroundings struct {
	Network Network `json:"network,omitzero"`
	// Wheels and Container are NAME@sha256:HEX.
	Wheels    string `json:"wheels,omitempty"`
	Container string `json:"container,omitempty"`
}

func (s Surroundings) check() error {
	for _, pinned := range []string{s.Wheels, s.Container} {
		if name, err := share.ParseName(pinned); pinned != "" && (err != nil || !name.IsPinned()) {
			return fmt.Errorf("%.100q is not a pinned name", pinned)
		}
	}
	return s.Network.Check()
}
