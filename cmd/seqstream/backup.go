package main

import "github.com/spf13/cobra"

func backupCommand() *cobra.Command { return group("backup", "Back up and restore a cluster") }
