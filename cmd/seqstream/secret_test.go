package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/seqstream/internal/testkit"
)

func TestSecretFilesAsPeopleSaveThem(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secret")
	for _, test := range []struct{ content, want, refusal string }{
		{content: "hush", want: "hush"},
		{content: "\nhu sh\n  \n\n", want: "hu sh"},
		{content: "hush \n", refusal: "a space before or after"},
		{content: "\ufeffhush\r\n", want: "hush"},
		{content: "\xff\xfeh\x00u\x00s\x00h\x00\r\x00\n\x00", want: "hush"}, // PowerShell's >
		{content: "\ufeff\r\n", refusal: "is empty"},
		{content: "bob\nhush\n", refusal: "several lines"},
		{content: strings.Repeat("hush", secretFileBytes), refusal: "over 4096 bytes"},
	} {
		testkit.Check(t, os.WriteFile(path, []byte(test.content), 0o600))
		got, err := readSecret(path)
		if got != test.want || err != nil && (!strings.Contains(err.Error(), test.refusal) || strings.Contains(err.Error(), "hush")) {
			t.Errorf("%.20q gave %q, %v", test.content, got, err)
		}
	}
}

func TestAdminPasswordInPlaceOfItsFileIsNotPrinted(t *testing.T) {
	if _, err := adminPassword("hunter2hunter2"); err == nil || strings.Contains(err.Error(), "hunter2") || !strings.Contains(err.Error(), adminPasswordFlag) {
		t.Errorf("got %v", err)
	}
}
