package wheels

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
)

var errNoPip = errors.New("python3 with pip is not installed on this computer, and it chooses the wheels; " +
	"install it, such as with `apt install python3-pip`")

// explain makes one line of what pip and the driver printed when they failed.
func explain(out string, p job.Platform) error {
	if err := explainRefusal(out, p); err != nil {
		return err
	}
	said := linesAfter(out, "ERROR: ")
	if len(said) == 0 || said[0] == "Exception:" { // A traceback ends with its cause.
		trimmed := strings.TrimSpace(out)
		said = []string{trimmed[strings.LastIndex(trimmed, "\n")+1:]}
	}
	first := text.Clip(strings.TrimSuffix(said[0], "."), 400)
	missing, isMissing := strings.CutPrefix(said[len(said)-1], "No matching distribution found for ")
	missing = text.Clip(missing, 200)
	isOffline := strings.Contains(out, "Retrying (") || strings.Contains(out, "Could not fetch URL")
	switch {
	case strings.Contains(out, "DO NOT MATCH THE HASHES"):
		return fmt.Errorf("a download does not match its --hash (%s); "+
			"check where it comes from before you change the hash", detailsOf(out, "DO NOT MATCH THE HASHES"))
	case strings.Contains(out, "--require-hashes mode"):
		return fmt.Errorf("once one requirement has a --hash, each needs == and a --hash (%s); "+
			"add those, or remove all hashes", detailsOf(out, "--require-hashes mode"))
	case strings.Contains(out, "ResolutionImpossible"):
		return fmt.Errorf("the versions conflict (pip: %s); loosen them, or start another set with --name",
			cmp.Or(detailsOf(out, "The conflict is caused by:"), first))
	case isMissing && isOffline:
		return fmt.Errorf("pip cannot reach its index to look for %s; "+
			"check this computer's network and `pip config list`", missing)
	case isMissing:
		return fmt.Errorf("there is no wheel of %s for %s; "+
			"check its name and version, or build one in a job with `pip wheel`", missing, p)
	}
	return fmt.Errorf("pip says: %s; correct that and try again", first)
}

// explainRefusal returns why the driver stopped pip, or nil if it did not.
func explainRefusal(out string, p job.Platform) error {
	found := regexp.MustCompile(`PLAYPEN_((?:NO|ODD)_[A-Z]+) ?(.*)`).FindStringSubmatch(out)
	if found == nil {
		return nil
	}
	mark, whole := found[1], found[2]
	detail := text.Clip(whole, 400)
	switch mark {
	case "NO_PIP":
		return errNoPip
	case "ODD_PIP":
		return fmt.Errorf("pip %s cannot be kept from unpacking source code on this computer; "+
			"put a python3 with pip 23 to 26 first on PATH", detail)
	case "NO_URL":
		return fmt.Errorf("%s by URL, and a package may not choose what this computer fetches; "+
			"add a version that asks by name, or install it in a job", detail)
	case "NO_WRITE":
		return errors.New("pip was stopped from making a link or writing outside its own folders; " +
			"check where the packages come from, and `pip config list`")
	case "NO_TEXT":
		return fmt.Errorf("%s is not UTF-8 text; save the file as UTF-8", detail)
	case "NO_FILE":
		return fmt.Errorf("%s names a file that is not on this computer; ask for it as NAME==VERSION, "+
			"as `pip list --format=freeze` writes", detail)
	case "NO_BUILD":
		return fmt.Errorf("%s is source code, and building it would run its code on this computer; "+
			"ask for it as NAME==VERSION, or build it in a job with `pip wheel` and add the .whl that comes back",
			cmp.Or(detail, "a requirement"))
	case "NO_WHEEL":
		return explainUnbuilt(whole, p)
	}
	return nil
}

// explainUnbuilt takes the driver's list of the versions that pip chose and that have no wheel.
func explainUnbuilt(list string, p job.Platform) error {
	var releases []struct {
		Name, Version string
		// Origin says what needs it, and Other is the project's newest version that does have a wheel.
		Origin, Other string
		// Buildable says that there is source code.
		Buildable bool
	}
	if err := json.Unmarshal([]byte(list), &releases); err != nil {
		return fmt.Errorf("cannot read which packages have no wheel: %w", err)
	}
	var described, pins, others []string
	for _, r := range releases {
		description := r.Name + " " + r.Version
		if r.Origin != "" {
			description += " (" + r.Origin + ")"
		}
		described = append(described, text.Clip(description, 400))
		if r.Buildable {
			pins = append(pins, r.Name+"=="+r.Version)
		}
		if r.Other != "" && r.Other != r.Version {
			others = append(others, r.Name+"=="+r.Other)
		}
	}
	advice := "ask for other versions"
	if strings.Contains(list, "needed by") {
		advice = "add `--only-binary :all:` to take older versions that do without"
	}
	if len(others) > 0 {
		advice = "ask for " + strings.Join(others, " ")
	}
	if len(pins) > 0 {
		const build = "run `pip wheel --no-deps %s` in a job with --net internet and add the .whl that comes back, or %s"
		advice = fmt.Sprintf(build, strings.Join(pins, " "), advice)
	}
	return fmt.Errorf("there is no wheel of %s for %s; %s", strings.Join(described, " or "), p, advice)
}

// linesAfter returns the rest of each line that starts with prefix.
func linesAfter(out, prefix string) (found []string) {
	for line := range strings.Lines(out) {
		if rest, ok := strings.CutPrefix(strings.TrimSpace(line), prefix); ok {
			found = append(found, rest)
		}
	}
	return found
}

// detailsOf joins the indented lines that follow the first line with heading in it.
func detailsOf(out, heading string) string {
	_, rest, _ := strings.Cut(out, heading)
	_, rest, _ = strings.Cut(rest, "\n")
	var details []string
	for line := range strings.Lines(rest) {
		if !strings.HasPrefix(line, " ") {
			break
		}
		details = append(details, strings.Join(strings.Fields(line), " "))
	}
	return text.Clip(strings.Join(details, ", "), 500)
}
