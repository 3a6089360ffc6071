package main

import (
	"bufio"
	"cmp"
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
	servers := cmd.Flags().String("server", "", "`URL[,URL]` of any nodes (default $SEQSTREAM_SERVER, or http://127.0.0.1:9080)")
	return printing(cmd, func(ctx context.Context, out printer, args []string) error {
		list := strings.FieldsFunc(cmp.Or(*servers, os.Getenv("SEQSTREAM_SERVER")), func(r rune) bool { return r == ',' || r == ' ' })
		c, err := client.New(client.Config{Servers: list})
		if err != nil {
			return err
		}
		defer c.Close()
		return run(ctx, remote{c, out}, args)
	})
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
