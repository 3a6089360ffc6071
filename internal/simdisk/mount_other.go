//go:build !linux

package simdisk

import "errors"

var errNoFUSE = errors.New("it needs Linux, with FUSE")

func mount(*volume, string) (func(force bool) error, error) { return nil, errNoFUSE }

func unmountAtExit(string) (func(), error) { return nil, errNoFUSE }
