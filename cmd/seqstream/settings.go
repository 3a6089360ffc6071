package main

// A command's settings are its flags. Each that the command line leaves out is taken
// from the environment, and else from one YAML file, so a new flag needs no code here.

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v4"

	"example.com/seqstream/internal/suggest"
)

const (
	envPrefix  = "SEQSTREAM_"
	configFlag = "config"
)

// applySettings fills in the flags that were not given.
func applySettings(flags *pflag.FlagSet) error {
	for _, name := range settingNames(flags) {
		variable := envPrefix + envName(name)
		if value := strings.TrimSpace(os.Getenv(variable)); value != "" && !flags.Changed(name) {
			if err := setFlag(flags, name, value); err != nil {
				return fmt.Errorf("%s %w", variable, err)
			}
		}
	}
	path := flags.Lookup(configFlag).Value.String()
	if path == "" {
		return nil
	}
	var root yaml.Node
	err := readYAML(path, &root)
	if err == nil && len(root.Content) > 0 {
		if err = applyYAML(flags, root.Content[0]); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return err
}

func settingNames(flags *pflag.FlagSet) (names []string) {
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Name != "help" {
			names = append(names, f.Name)
		}
	})
	return names
}

func envName(flag string) string { return strings.ToUpper(strings.ReplaceAll(flag, "-", "_")) }

func applyYAML(flags *pflag.FlagSet, root *yaml.Node) error {
	if root.Kind != yaml.MappingNode && !isNull(root) {
		return fmt.Errorf("line %d: write each setting as NAME: VALUE, with the name of its flag", root.Line)
	}
	known := slices.DeleteFunc(settingNames(flags), func(name string) bool { return name == configFlag })
	lines := make(map[string]int)
	for pair := range slices.Chunk(root.Content, 2) {
		name, line := pair[0].Value, pair[0].Line
		switch {
		case !slices.Contains(known, name):
			return fmt.Errorf("line %d: there is no setting %q%s", line, name, cmp.Or(suggest.Closest(name, known), "; --help lists them"))
		case lines[name] != 0:
			return fmt.Errorf("line %d: %s is already set on line %d", line, name, lines[name])
		}
		if lines[name] = line; flags.Changed(name) {
			continue
		}
		if err := setFromYAML(flags, name, cmp.Or(pair[1].Alias, pair[1])); err != nil {
			return fmt.Errorf("line %d: %s %w", line, name, err)
		}
	}
	return nil
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// setFromYAML takes a list as a repeated flag, and a map as a list of KEY=VALUE.
func setFromYAML(flags *pflag.FlagSet, name string, node *yaml.Node) error {
	switch _, repeats := flags.Lookup(name).Value.(pflag.SliceValue); {
	case isNull(node):
		return nil
	case node.Kind == yaml.ScalarNode:
		return setFlag(flags, name, node.Value)
	case !repeats:
		return errors.New("takes one value, not a list or a map")
	}
	width := map[yaml.Kind]int{yaml.SequenceNode: 1, yaml.MappingNode: 2}[node.Kind]
	for item := range slices.Chunk(node.Content, width) {
		var parts []string
		for _, part := range item {
			if part = cmp.Or(part.Alias, part); part.Kind != yaml.ScalarNode {
				return fmt.Errorf("takes a list or a map of plain values, unlike line %d", part.Line)
			}
			parts = append(parts, part.Value)
		}
		if err := setFlag(flags, name, strings.Join(parts, "=")); err != nil {
			return err
		}
	}
	return nil
}

// setFlag words its error to follow the setting's name, which need not be the flag's.
func setFlag(flags *pflag.FlagSet, name, value string) error {
	flag := flags.Lookup(name)
	err := flag.Value.Set(value)
	if flag.Changed = true; err == nil {
		return nil
	}
	wanted := map[string]string{"int": "a whole number", "bool": "true or false", "duration": "a duration such as 500ms or 24h"}[flag.Value.Type()]
	if wanted = cmp.Or(wanted, strings.Join(choicesOf(flag), " or ")); wanted != "" {
		return fmt.Errorf("is %s, not %q", wanted, value)
	}
	return fmt.Errorf("cannot be %q: %w", value, err)
}

// foreignVariable matches the admin's password, the client commands' variables, and those
// that Kubernetes makes for any Service whose name starts with seqstream.
var foreignVariable = regexp.MustCompile(`^((ADMIN|NEW)_PASSWORD|SERVER|PROFILE|USER|(PASSWORD|TOKEN)(_FILE)?|TLS_CA)$|(^|_)(SERVICE_HOST|PORT)($|_)`)

// misspeltVariables describes the variables that are nearly settings. They are no
// error, since the environment is shared with other programs and versions.
func misspeltVariables(flags *pflag.FlagSet) (complaints []string) {
	var known []string
	for _, name := range settingNames(flags) {
		known = append(known, envName(name))
	}
	for _, entry := range os.Environ() {
		variable, _, _ := strings.Cut(entry, "=")
		name, ours := strings.CutPrefix(variable, envPrefix)
		if !ours || slices.Contains(known, name) || foreignVariable.MatchString(name) {
			continue
		}
		if hint := suggest.Closest(name, known); hint != "" {
			complaints = append(complaints, variable+strings.Replace(hint, `"`, `"`+envPrefix, 1))
		}
	}
	return complaints
}
