package main

// Completion is read from the help, so the two cannot differ. A placeholder, such as
// TABLE in a usage line or in a flag's description, completes to those names. A flag
// whose description ends like ": text or json" completes to those words.

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/seqstream/client"
)

// completionTimeout bounds how long the Tab key waits for a cluster.
const completionTimeout = time.Second

var (
	choiceList  = regexp.MustCompile(`: ((?:[a-z0-9-]+, )*[a-z0-9-]+) or ([a-z0-9-]+)(?: \(.*\))?$`)
	placeholder = regexp.MustCompile(`[A-Z]+`)
	// plainWord is a name that no shell would take for anything else.
	plainWord = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.:@/+-]*$`)
)

// addCompletions covers cmd and all the commands under it.
func addCompletions(cmd *cobra.Command) {
	for _, child := range cmd.Commands() {
		addCompletions(child)
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		name, _ := pflag.UnquoteUsage(flag)
		complete := completerOf(placeholder.FindString(name))
		if choices := choicesOf(flag); choices != nil {
			complete = cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)
		}
		_ = cmd.RegisterFlagCompletionFunc(flag.Name, complete) // refused if the flag has its own
	})
	if cmd.ValidArgsFunction != nil {
		return
	}
	positional, _, _ := strings.Cut(cmd.Use, "--")
	kinds := placeholder.FindAllString(positional, -1)
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) >= len(kinds) {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return completerOf(kinds[len(args)])(cmd, args, typed)
	}
}

func choicesOf(flag *pflag.Flag) []string {
	if match := choiceList.FindStringSubmatch(flag.Usage); match != nil {
		return append(strings.Split(match[1], ", "), match[2])
	}
	return nil
}

func completerOf(kind string) cobra.CompletionFunc {
	switch kind {
	case "FILE":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	case "DIR":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	case "WHERE", "OFFSET":
		return cobra.FixedCompletions([]string{"start", "end"}, cobra.ShellCompDirectiveNoFileComp)
	case "PROFILE":
		return offering(func(*cobra.Command) []string {
			all, _ := loadProfiles()
			return all.names()
		})
	case "TABLE":
		return offering(fromCluster(tableNames))
	case "TOPIC":
		return offering(fromCluster(topicNames))
	case "GROUP":
		return offering(fromCluster(groupNames))
	case "USER":
		return offering(fromCluster(userNames))
	case "LEVEL":
		return offering(func(*cobra.Command) []string { return levels })
	case "NODE":
		return offering(fromCluster(nodeNames))
	}
	return cobra.NoFileCompletions
}

// offering completes a name, or the last of several that commas separate.
func offering(names func(*cobra.Command) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) (offers []string, _ cobra.ShellCompDirective) {
		earlier := typed[:strings.LastIndex(typed, ",")+1]
		for _, name := range names(cmd) {
			if plainWord.MatchString(name) && strings.HasPrefix(earlier+name, typed) {
				offers = append(offers, earlier+name)
			}
		}
		return offers, cobra.ShellCompDirectiveNoFileComp
	}
}

// fromCluster offers nothing on a failure, since a message would land in the
// middle of the user's command line.
func fromCluster(list func(context.Context, remote) []string) func(*cobra.Command) []string {
	return func(cmd *cobra.Command) []string {
		if cmd.Flag("profile") == nil {
			return nil
		}
		_, config, err := configOf(cmd.Flags())
		if err != nil {
			return nil
		}
		c, err := client.New(config) // it refuses a user whose password would have to be asked for
		if err != nil {
			return nil
		}
		defer c.Close()
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		return list(ctx, remote{Client: c})
	}
}

func tableNames(ctx context.Context, r remote) []string {
	current, _ := r.Schema(ctx)
	return slices.Sorted(maps.Keys(current.Schema.Tables))
}

func userNames(ctx context.Context, r remote) (names []string) {
	users, _ := r.Users(ctx)
	for _, user := range users.Users {
		names = append(names, user.Name)
	}
	return names
}

func nodeNames(ctx context.Context, r remote) (ids []string) {
	cluster, _ := r.Cluster(ctx)
	for _, node := range cluster.Nodes {
		ids = append(ids, strconv.Itoa(node.ID))
	}
	return ids
}

func topicNames(ctx context.Context, r remote) []string {
	a, err := r.dialKafka(ctx)
	if err != nil {
		return nil
	}
	defer a.Close()
	topics, _ := a.ListTopics(ctx)
	return topics.Names()
}

func groupNames(ctx context.Context, r remote) []string {
	a, err := r.dialKafka(ctx)
	if err != nil {
		return nil
	}
	defer a.Close()
	groups, _ := a.ListGroups(ctx)
	return groups.Groups()
}
