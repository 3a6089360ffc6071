package main

import (
	"fmt"
	"io"
	"os"
	"strings"
)

// secretFileBytes is far more than a password or a token, and stops a wrong path
// from being read whole.
const secretFileBytes = 4096

// readSecret reads a password or a token from a file as an editor or echo saves it.
// Spaces are part of the secret. No error quotes the content.
func readSecret(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(asUTF8(file), secretFileBytes+1))
	secret := strings.TrimRight(string(content), "\r\n")
	switch {
	case err != nil:
		return "", err
	case len(content) > secretFileBytes:
		return "", fmt.Errorf("%s has over %d bytes; it should hold only the secret", path, secretFileBytes)
	case secret == "":
		return "", fmt.Errorf("%s is empty; it should hold the secret, on one line", path)
	case strings.ContainsAny(secret, "\r\n"):
		return "", fmt.Errorf("%s has several lines; it should hold only the secret", path)
	}
	return secret, nil
}
