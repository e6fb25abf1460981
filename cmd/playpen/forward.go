package main

import (
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/terminal"
	"playpen/internal/protocol/job"
)

func forwardCommand() *cli.Command {
	return &cli.Command{
		Name:      "forward",
		Usage:     "reach a port of a live workspace from this computer",
		ArgsUsage: "NAME [LOCAL:]PORT",
		Description: "It listens on port LOCAL of this computer's loopback address, prints that address, and passes " +
			"each connection to PORT in the workspace until you press Ctrl-C. LOCAL is the same as PORT unless you " +
			"give it, and 0 picks a free port.\n\n" +
			"  playpen forward chat 8000\n" +
			"  playpen forward chat 0:5173",
		Flags: withJSON(enterFlags()...),
		Action: withSession(2, 2, func(c *cli.Context, s terminal.Session, args []string) error {
			local, port, hasLocal := strings.Cut(args[1], ":")
			if !hasLocal {
				port = local
			}
			from, localErr := strconv.ParseUint(local, 10, 16)
			to, err := strconv.ParseUint(port, 10, 16)
			if localErr != nil || err != nil || to == 0 {
				return console.Usage(c, "%q is not [LOCAL:]PORT; write it like 8000 or 9000:8000", args[1])
			}
			r, err := readLiveRequest(c, job.ActionForward, args[0])
			if err != nil {
				return err
			}
			r.Live.Port = uint16(to)
			return s.Forward(c.Context, r, uint16(from))
		}),
	}
}
