package main

// Profiles name clusters for the client commands. One file holds them all.

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v4"

	"example.com/seqstream/internal/disk"
	"example.com/seqstream/internal/suggest"
)

const (
	serverVariable  = envPrefix + "SERVER"
	profileVariable = envPrefix + "PROFILE"
	defaultServer   = "http://127.0.0.1:9080"
)

// profile is how to reach a cluster.
type profile struct {
	Servers []string `yaml:"servers" json:"servers"`
	login   `yaml:",inline"`
}

// profiles is the file. A field that this version does not know is an error, so
// that it never drops what a later one wrote.
type profiles struct {
	Current string             `yaml:"current,omitempty"`
	ByName  map[string]profile `yaml:"profiles"`
}

func profilesPath() (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "seqstream", "profiles.yaml"), err
}

// loadProfiles finds none for a user who has no file, or no home for one.
func loadProfiles() (all profiles, _ error) {
	if path, err := profilesPath(); err == nil {
		if err := readYAML(path, &all); err != nil && !errors.Is(err, os.ErrNotExist) {
			return all, err
		}
	}
	if all.ByName == nil {
		all.ByName = make(map[string]profile)
	}
	return all, nil
}

// editProfiles replaces the file in one step, under a lock.
func editProfiles(edit func(*profiles) error) error {
	path, err := profilesPath()
	if err == nil {
		err = disk.MakeDir(filepath.Dir(path))
	}
	if err != nil {
		return fmt.Errorf("find a place for the profiles: %w", err)
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	defer func() { _ = lock.Unlock() }()
	all, err := loadProfiles()
	if err == nil {
		err = edit(&all)
	}
	if err != nil {
		return err
	}
	text, err := yaml.Marshal(all)
	if err != nil {
		return err
	}
	target, _ := filepath.EvalSymlinks(path) // a link into someone's dotfiles stays one
	return disk.Replace(cmp.Or(target, path), text)
}

func (all profiles) names() []string { return slices.Sorted(maps.Keys(all.ByName)) }

func (all profiles) find(name string) (profile, error) {
	p, found := all.ByName[name]
	switch {
	case !found:
		return p, fmt.Errorf("there is no profile %q%s", name, cmp.Or(suggest.Closest(name, all.names()), `; see "seqstream profile list"`))
	case len(p.Servers) == 0: // the default would be some other cluster
		return p, fmt.Errorf("profile %q has no servers", name)
	}
	return p, nil
}

// target is the cluster that a client command talks to.
type target struct {
	// Name is empty unless it is a stored profile.
	Name string `json:"name,omitzero"`
	profile
	// From is what chose it.
	From string `json:"from"`
}

func addTargetFlags(flags *pflag.FlagSet) {
	flags.String("server", "", "`URL[,URL]` of any nodes (default $"+serverVariable+", the profile's, or "+defaultServer+")")
	flags.String("profile", "", "`PROFILE` that names the cluster (default $"+profileVariable+", or the one in use)")
	addLoginFlags(flags)
}

func targetOf(flags *pflag.FlagSet) (target, error) {
	return chooseTarget(flags.Lookup("server").Value.String(), flags.Lookup("profile").Value.String())
}

// chooseTarget goes by the flags, then the environment, then the profile in use. Two
// answers of one rank are an error: a guess could send a delete to the wrong cluster.
func chooseTarget(serverFlag, profileFlag string) (target, error) {
	for _, rank := range []struct{ servers, serversFrom, name, nameFrom string }{
		{serverFlag, "--server", profileFlag, "--profile"},
		{os.Getenv(serverVariable), serverVariable, os.Getenv(profileVariable), profileVariable},
	} {
		switch servers := splitServers(rank.servers); {
		case len(servers) > 0 && rank.name != "":
			return target{}, fmt.Errorf("%s and %s both name a cluster; keep one of them", rank.serversFrom, rank.nameFrom)
		case strings.Contains(rank.servers, "@"): // before anything prints it
			return target{}, fmt.Errorf("%s has an @; give credentials with --user or --token-file", rank.serversFrom)
		case len(servers) > 0:
			return target{profile: profile{Servers: servers}, From: rank.serversFrom}, nil
		case rank.name != "":
			return storedTarget(rank.name, rank.nameFrom)
		}
	}
	return storedTarget("", "profile use")
}

// storedTarget takes an empty name for the profile in use, if there is one.
func storedTarget(name, from string) (target, error) {
	all, err := loadProfiles()
	if err != nil {
		return target{}, err
	}
	if name = cmp.Or(name, all.Current); name == "" {
		return target{profile: profile{Servers: []string{defaultServer}}, From: "default"}, nil
	}
	p, err := all.find(name)
	return target{name, p, from}, err
}

func splitServers(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
}
