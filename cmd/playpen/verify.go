package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"playpen/internal/client"
	"playpen/internal/console"
	"playpen/internal/home"
	"playpen/internal/job"
	"playpen/internal/text"
)

func verifyCommand() *cli.Command {
	return &cli.Command{
		Name:        "verify",
		Usage:       "check a run's signed receipt against the stored bytes",
		ArgsUsage:   "ID",
		Description: "A receipt proves what was sent and what came back, not that the machine was honest.\n\n  playpen verify last --export proof",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "export", Usage: "also write the receipt and its subjects to `DIR`, for cosign"},
			&cli.BoolFlag{Name: "with-env", Usage: "export the signed job even if it holds the values of --env"},
			console.JSONFlag(),
		},
		Action: withRun(1, func(c *cli.Context, o operator, run job.Run) (err error) {
			var keys client.Keys
			if keys.Signing, err = o.home.SigningKeys(); err != nil {
				return err
			}
			if keys.Receipt, err = o.home.PublicKey(home.ReceiptKey); err != nil {
				return err
			}
			verdict := struct {
				ID       string      `json:"id"`
				Verified bool        `json:"verified"`
				Error    string      `json:"error"`
				Receipt  job.Receipt `json:"receipt,omitzero"`
			}{ID: run.ID}
			proof, err := o.Verify(c.Context, run, keys)
			if err != nil {
				verdict.Error, err = err.Error(), fmt.Errorf("run %s does not verify: %w", run.ID, err)
				if c.Bool("json") {
					err = errors.Join(err, console.JSON(c, verdict))
				}
				return err
			}
			if dir := c.String("export"); dir != "" {
				if err := o.Export(c.Context, proof, dir, c.Bool("with-env")); err != nil {
					return fmt.Errorf("%w; export to a new folder", err)
				}
				if proof.HasVariables && !c.Bool("with-env") {
					console.Say(c, "left out job.json, which holds the values of --env; add --with-env to export it too")
				}
			}
			verdict.Verified, verdict.Receipt = true, proof.Receipt
			return console.Report(c, verdict, "run %s verified: the signed job, the receipt, both logs and %s match",
				run.ID, text.Count(len(proof.Results.Outputs), "output"))
		}),
	}
}
