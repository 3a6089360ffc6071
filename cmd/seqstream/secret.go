package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

// secretFileBytes is far more than a password or a token, and stops a wrong path
// from being read whole.
const secretFileBytes = 4096

// readSecret reads a password or a token from a file as an editor or echo saves it.
// No error quotes the content.
func readSecret(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(asUTF8(file), secretFileBytes+1))
	lines := strings.FieldsFunc(string(content), func(r rune) bool { return r == '\r' || r == '\n' })
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "" })
	switch {
	case err != nil:
		return "", err
	case len(content) > secretFileBytes:
		return "", fmt.Errorf("%s has over %d bytes; it should hold only the secret", path, secretFileBytes)
	case len(lines) == 0:
		return "", fmt.Errorf("%s is empty; it should hold the secret, on one line", path)
	case len(lines) > 1:
		return "", fmt.Errorf("%s has several lines; it should hold only the secret", path)
	case lines[0] != strings.TrimSpace(lines[0]):
		return "", fmt.Errorf("%s has a space before or after the secret; remove it or, if it is part of the secret, give that in the environment", path)
	}
	return lines[0], nil
}
