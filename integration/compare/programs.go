//go:build linux

package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
)

// programs builds or fetches each server when a trial first needs it.
type programs struct{ dir string }

func newPrograms() (*programs, error) {
	dir, err := os.MkdirTemp("", "seqstream-programs-")
	return &programs{dir}, err
}

// once has the command write the file, unless that is there.
func (p *programs) once(name string, command func(path string) *exec.Cmd) (string, error) {
	path := filepath.Join(p.dir, name)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	log.Println("preparing", name)
	return path, finish(command(path))
}

// build compiles a package of the module in dir.
func (p *programs) build(ctx context.Context, name, dir, pkg string) (string, error) {
	return p.once(name, func(path string) *exec.Cmd {
		return exec.CommandContext(ctx, "go", "-C", dir, "build", "-buildvcs=false", "-o", path, pkg)
	})
}

// classPath is that of a profile in pom.xml.
func (p *programs) classPath(ctx context.Context, profile string) (string, error) {
	if _, err := installed(ctx, "/usr/bin/mvn", "maven", "default-jre-headless"); err != nil {
		return "", err
	}
	path, err := p.once(profile, func(path string) *exec.Cmd {
		return exec.CommandContext(ctx, "mvn", "--quiet", "--batch-mode", "--activate-profiles", profile, "dependency:build-classpath", "-Dmdep.outputFile="+path)
	})
	if err != nil {
		return "", err
	}
	listing, err := os.ReadFile(path)
	return string(listing), err
}

// installed returns the program that matches pattern, and installs its Debian packages if
// there is none.
func installed(ctx context.Context, pattern string, packages ...string) (string, error) {
	for tried := false; ; tried = true {
		if found, _ := filepath.Glob(pattern); len(found) > 0 {
			return found[len(found)-1], nil
		}
		if tried || os.Getuid() != 0 {
			return "", fmt.Errorf("there is no %s; install Debian's packages %q", pattern, packages)
		}
		log.Println("installing", packages)
		for _, args := range [][]string{{"update"}, append([]string{"install", "--yes"}, packages...)} {
			if err := finish(exec.CommandContext(ctx, "env", append([]string{"DEBIAN_FRONTEND=noninteractive", "apt-get"}, args...)...)); err != nil {
				return "", err
			}
		}
	}
}
