// Command clients drives the Go clients by the protocol in ../README.md. Its first
// argument names the client. It is a module of its own, to keep those clients out
// of seqstream's dependencies.
package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"strings"
	"time"
)

// job is what the command line asks for.
type job struct {
	topic    string
	brokers  []string
	settings map[string]string
	// tls is nil unless the job is to log in.
	tls                       *tls.Config
	mechanism, user, password string
}

// driver is one client. Its consumers run until their context ends.
type driver interface {
	join(context.Context)
	seek(ctx context.Context, since time.Time)
	resume(ctx context.Context, offset int64)
	producer() (send func(keys []string) error, finish func() error, err error)
}

func main() {
	j := job{topic: os.Args[3], settings: make(map[string]string)}
	for _, pair := range os.Args[4:] {
		name, value, _ := strings.Cut(pair, "=")
		j.settings[name] = value
	}
	j.brokers = strings.Split(j.settings["bootstrap.servers"], ",")
	j.mechanism, j.user, j.password = j.settings["sasl.mechanism"], j.settings["sasl.username"], j.settings["sasl.password"]
	if j.mechanism != "" {
		j.tls = &tls.Config{RootCAs: x509.NewCertPool()}
		j.tls.RootCAs.AppendCertsFromPEM(must(os.ReadFile(j.settings["ssl.ca.location"])))
	}
	d := map[string]driver{"franz-go": franzDriver(j), "sarama": saramaDriver(j), "kafka-go": segmentDriver(j)}[os.Args[1]]
	switch os.Args[2] {
	case "join":
		d.join(untilInputEnds())
	case "seek":
		d.seek(untilInputEnds(), time.UnixMilli(must(strconv.ParseInt(j.settings["since"], 10, 64))))
	case "resume":
		d.resume(untilInputEnds(), must(strconv.ParseInt(j.settings["offset"], 10, 64)))
	case "produce":
		produce(d)
	}
}

func untilInputEnds() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		must(io.Copy(io.Discard, os.Stdin))
	}()
	return ctx
}

func produce(d driver) {
	send, finish, err := d.producer()
	if err != nil {
		say("failed", err)
		return
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if err := send(strings.Fields(lines.Text())); err != nil {
			say("failed", err)
		} else {
			say("sent")
		}
	}
	check(finish())
}

func valueOf(key string) []byte { return []byte(strings.Repeat(key, 100)) }

// say makes one write, so that lines from several goroutines stay whole.
func say(fields ...any) { fmt.Printf("%v"+strings.Repeat("\t%v", len(fields)-1)+"\n", fields...) }

func sayRecord[H any](partition int, offset int64, at time.Time, key, value []byte, headers []H, format func(H) string) {
	pairs := make([]string, len(headers))
	for i, header := range headers {
		pairs[i] = format(header)
	}
	say("record", partition, offset, at.UnixMilli(), string(key), strings.Join(pairs, ","), string(value))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
