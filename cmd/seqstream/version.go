package main

import (
	"context"
	"runtime"

	"github.com/spf13/cobra"

	"example.com/seqstream/internal/release"
)

type version struct {
	Version string `json:"version"`
	Go      string `json:"go"`
	Target  string `json:"target"`
}

func buildVersion() version {
	return version{release.Version(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version", Args: takes(0)}
	return printing(cmd, func(_ context.Context, out printer, _ []string) error {
		v := buildVersion()
		if out.asJSON {
			return printJSON(out, v)
		}
		out.linef("seqstream %s, %s, %s", v.Version, v.Go, v.Target)
		return nil
	})
}
