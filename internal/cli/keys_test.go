package cli

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"

	"github.com/nebula/nebula/api/v1alpha1"
)

const (
	keyBody  = "AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f"
	myKey    = "ssh-ed25519 " + keyBody + " me@my laptop"
	otherKey = "ssh-ed25519 " + keyBody
)

func TestKeyFilesAreReadHoweverTheyWereSaved(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(myKey + "\r\n" + otherKey + "\r\n")
	for name, file := range map[string]string{
		"comments and gaps":    "# ours\n\n  " + myKey + " \n\n" + otherKey,
		"joined Notepad files": "\ufeff" + myKey + "\r\n\ufeff" + otherKey + "\r\n",
		"PowerShell":           utf16,
		"carriage returns":     myKey + "\r" + otherKey + "\r",
	} {
		NewWithT(t).Expect(parseKeys([]byte(file))).To(Equal([]v1alpha1.SSHKey{myKey, otherKey}), name)
	}
}

func TestAWrongKeyFileIsRefusedWithItsFixAndNotQuoted(t *testing.T) {
	for file, words := range map[string]string{
		"-----BEGIN OPENSSH PRIVATE KEY-----\n" + keyBody: "it is a private key",
		"PuTTY-User-Key-File-3: ssh-ed25519\n" + keyBody:  "it is a private key",
		"---- BEGIN SSH2 PUBLIC KEY ----\n" + keyBody:     "ssh-keygen -i",
		myKey + "\n" + myKey[:50] + "\n" + myKey[50:]:     "key 2 is not whole",
		`from="10.0.0.1" ` + myKey:                        "key 1 has options",
		"# none\n":                                        "it has no key",
		strings.Repeat(myKey+"\n", 3000):                  "it is too large",
	} {
		_, err := parseKeys([]byte(file))
		NewWithT(t).Expect(err).To(MatchError(And(ContainSubstring(words), Not(ContainSubstring("AAAA")))))
	}
}
