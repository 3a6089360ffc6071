package certs

import (
	"context"
	"crypto/x509"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/seqstream/internal/testkit"
)

// watched is a keeper in a bubble, whose clock moves only when the test sleeps.
type watched struct {
	*Keeper
	t   *testing.T
	log *testkit.Buffer
}

func watch(t *testing.T, ca *testkit.CA, edits ...func(*x509.Certificate)) watched {
	cert, key := ca.Issue(edits...)
	log := testkit.Transcript(t, "log")
	keeper := testkit.Must(Load(Source{Cert: File{"cert", cert}, Key: File{"key", key}, CA: File{"ca", ca.File}}, log.Logger()))(t)
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	go keeper.Watch(ctx)
	synctest.Wait()
	return watched{keeper, t, log}
}

func (w watched) read(path string) string { return string(testkit.Must(os.ReadFile(path))(w.t)) }

func (w watched) write(f File, text string) {
	testkit.Check(w.t, os.WriteFile(f.Path, []byte(text), 0o600))
}

// after lets time pass, and checks how often the log has said something by then.
func (w watched) after(wait time.Duration, times int, text string) {
	w.t.Helper()
	time.Sleep(wait)
	if synctest.Wait(); strings.Count(w.log.String(), text) != times {
		w.t.Fatalf("the log should have %q %d times", text, times)
	}
}

func TestHalfDoneRenewalKeepsTheOldFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const while = 5 * readEvery
		ca, next := testkit.NewCA(t), testkit.NewCA(t)
		w := watch(t, ca)
		old, files := w.current.Load(), w.source
		cert, key := next.Issue(func(c *x509.Certificate) { c.NotBefore = time.Now().Add(time.Minute) })
		bundle := w.read(ca.File) + w.read(next.File)

		w.write(files.CA, bundle[:len(bundle)-100])
		w.after(while, 1, "is cut short")
		w.write(files.Cert, w.read(cert))
		w.after(while, 1, "is not the key of")
		testkit.Check(t, os.Remove(files.Key.Path))
		w.after(while, 1, "no such file")
		w.write(files.Key, "\ufeff"+strings.ReplaceAll(w.read(key), "\n", "\r\n"))
		w.write(files.CA, bundle)
		w.after(while, 1, "is not valid until")
		if w.current.Load() != old {
			t.Fatal("the old files are no longer in use")
		}
		w.after(time.Minute, 1, "reloaded")
		if w.server().Certificates[0].Leaf.Equal(old.pair.Leaf) || w.Client("").RootCAs.Equal(old.roots) {
			t.Error("the old files are still in use")
		}
	})
}

func TestExpiryIsAnnounced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := watch(t, testkit.NewCA(t), func(c *x509.Certificate) { c.NotBefore, c.NotAfter = time.Now(), time.Now().Add(10*time.Minute) })
		w.after(7*time.Minute, 0, "expire")
		w.after(2*time.Minute, 1, "expires soon")
		w.after(2*time.Minute, 1, "has expired")
		w.after(time.Minute, 2, "level=")
	})
}
