package client

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"playpen/internal/cli/home"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/text"
	"playpen/storage/tree"
)

// addHostAccess adds the policy's host ports and secrets to a network. A secret also allows its server.
func (p Policy) addHostAccess(network *job.Network) error {
	for _, list := range p.HostPorts {
		for given := range strings.SplitSeq(list, ",") {
			port, err := strconv.ParseUint(strings.TrimSpace(given), 10, 16)
			if err != nil || port == 0 {
				return badSetting("host-port", fmt.Errorf("%.40q is not a port; give a number from 1 to 65535", given))
			}
			network.HostPorts = append(network.HostPorts, uint16(port))
		}
	}
	for _, given := range p.Secrets {
		secret, err := job.ParseSecret(given)
		if err != nil {
			return badSetting("secret", err)
		}
		network.Secrets = append(network.Secrets, secret.String())
		if _, server, _ := strings.Cut(given, "@"); !network.IsHostPort(secret.Host, secret.Port) {
			rule, _ := job.ParseRule(server)
			network.Add(rule)
		}
	}
	// In order and each once, so that the same policy has the same digest.
	network.HostPorts = slices.Compact(slices.Sorted(slices.Values(network.HostPorts)))
	network.Secrets = slices.Compact(slices.Sorted(slices.Values(network.Secrets)))
	return network.Check()
}

func (p Policy) hasSecret(name string) bool {
	return slices.ContainsFunc(p.Secrets, func(given string) bool {
		secret, _ := job.ParseSecret(given)
		return secret.Name == name
	})
}

// ReadSecrets returns the policy with the value of each of its secrets, from our environment if it has none yet.
func (p Policy) ReadSecrets() (Policy, error) {
	values := map[string]string{}
	maps.Copy(values, p.SecretValues)
	for _, given := range p.Secrets {
		secret, err := job.ParseSecret(given)
		if err != nil {
			return p, badSetting("secret", err)
		}
		if _, known := values[secret.Name]; !known {
			values[secret.Name] = os.Getenv(secret.Name)
		}
		if err := job.CheckSecretValue(secret.Name, values[secret.Name]); err != nil {
			return p, badSetting("secret", unlessAValue(secret.Name, err))
		}
	}
	p.SecretValues = values
	return p, nil
}

func (p *Pack) readSecrets(policy Policy) error {
	policy, err := policy.ReadSecrets()
	p.secrets = policy.SecretValues
	return err
}

// tellingLength is the shortest value that does not turn up in another text by chance.
const tellingLength = 8

func holdsSecret(s, secret string) bool {
	return len(secret) >= tellingLength && strings.Contains(s, secret)
}

func wouldGiveAway(what, secret string) error {
	return fmt.Errorf("%s would give the machine the secret %s; leave that out, as the job has $%[2]s", what, secret)
}

// checkSecretsStay refuses to sign a secret's value as a variable or an argument, or to send its dotenv file.
func (p *Pack) checkSecretsStay(policy Policy) error {
	for secretName, secret := range p.secrets {
		holdsIt := func(s string) bool { return holdsSecret(s, secret) }
		for name, value := range p.Program.Env {
			if name == secretName || holdsIt(value) {
				return wouldGiveAway("the variable "+name, secretName)
			}
		}
		// A model writes the commands of a live workspace, and must not learn from a refusal that it has guessed well.
		if p.live.Action == "" && slices.ContainsFunc(p.Program.Command, holdsIt) {
			return wouldGiveAway("an argument", secretName)
		}
	}
	if len(policy.SecretFiles) == 0 {
		return nil
	}
	for _, e := range append(p.Index.Entries(), tree.Entry{Path: "stdin", Content: p.stdin}) {
		if slices.Contains(policy.SecretFiles, e.Content) {
			const format = "%s would give the machine the secret that it holds; move it out of what is sent"
			return fmt.Errorf(format, text.Quote(e.Path))
		}
	}
	return nil
}

// hintAtSecrets points out the variables that look like credentials.
func (p *Pack) hintAtSecrets(given map[string]string) {
	isCredential := regexp.MustCompile(`(?i)(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)$`)
	var likely []string
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if given[name] != "" && isCredential.MatchString(name) {
			likely = append(likely, name)
		}
	}
	if len(likely) > 0 {
		const format = "the machine is given the value of %s, and the host stores it; " +
			"if it is for an HTTPS API, --secret %s@HOST keeps it here"
		p.Notes = slices.Insert(p.Notes, 0, fmt.Sprintf(format, strings.Join(likely, ", "), likely[0]))
	}
}

// checkHostPorts refuses Playpen's own. The host checks that again, with the ports that it really has.
func (c *Client) checkHostPorts(ports []uint16) error {
	if len(ports) == 0 {
		return nil
	}
	config, err := c.Home.Config()
	if !c.Home.Exists() { // A run with --local is about to set it up.
		config.Port = home.DefaultPort
	} else if err != nil {
		return err
	}
	for _, port := range ports {
		if slices.Contains(config.OwnPorts(), port) {
			return badSetting("host-port", fmt.Errorf("%d is one of Playpen's own ports, which no job may reach", port))
		}
	}
	return nil
}

// checkOneMachine refuses if several machines or pools have joined. It is for a job that uses the host and names none,
// which must not go to whichever machine asks first.
func (c *Client) checkOneMachine() error {
	if !c.Home.Exists() { // Submit says what to do about that.
		return nil
	}
	l, err := c.Ledger()
	if err != nil {
		return err
	}
	members, membersErr := l.Members.All()
	plans, plansErr := l.Plans()
	if err := errors.Join(membersErr, plansErr); err != nil {
		return err
	}
	var names []string
	inPool := map[string]bool{}
	for _, plan := range plans {
		if inPool[plan.Machine] = plan.Pool != ""; plan.Pool != "" {
			names = append(names, plan.Pool)
		}
	}
	for _, m := range members {
		if !m.Reader && !m.Rescue && m.Name != job.LocalMachine && !inPool[m.Name] {
			names = append(names, m.Name)
		}
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) > 1 {
		return refusal.NameTheMachine.With(refusal.Fields{"machines": strings.Join(names, ", ")})
	}
	return nil
}
