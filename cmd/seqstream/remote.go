package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"example.com/seqstream/client"
)

// remote is what a command that talks to a cluster works with.
type remote struct {
	*client.Client
	printer
}

// onCluster gives cmd the flags of a client command, and runs it with a client.
func onCluster(cmd *cobra.Command, run func(ctx context.Context, r remote, args []string) error) *cobra.Command {
	addTargetFlags(cmd.Flags())
	return printing(cmd, func(ctx context.Context, out printer, args []string) error {
		t, err := targetOf(cmd.Flags())
		if err != nil {
			return err
		}
		r, err := t.connect(out)
		if err != nil {
			return err
		}
		defer r.Close()
		if err = run(ctx, r, args); t.Name != "" && errors.Is(err, client.ErrUnavailable) {
			return fmt.Errorf("profile %s: %w", t.Name, err) // it may have been chosen weeks ago
		}
		return err
	})
}

func (p profile) connect(out printer) (remote, error) {
	c, err := client.New(client.Config{Servers: p.Servers})
	return remote{c, out}, err
}

// confirm asks before data is destroyed, unless yes was given.
func confirm(yes bool, warning string) error {
	if yes {
		return nil
	}
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return fmt.Errorf("%s; add --yes to go ahead", warning)
	}
	fmt.Fprintf(os.Stderr, "%s. Go ahead? [y/N] ", warning)
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is a no
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was changed")
	}
	return nil
}

// ping tells a wrong address from a lost reply, before anything is written.
func (r remote) ping(ctx context.Context) error {
	_, err := r.Cluster(ctx)
	return err
}
