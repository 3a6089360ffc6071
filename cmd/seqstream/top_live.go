package main

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
)

const (
	// The alternate screen, with no cursor and no wrapping, and back.
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
	cursorHome  = "\x1b[H"
	eraseBelow  = "\x1b[J"
	// quitKeys are q, and Ctrl-C, Ctrl-D and Ctrl-\, which a raw terminal passes on.
	quitKeys = "qQ\x03\x04\x1c"
)

// showLive draws samples until ctx ends or the user quits, and leaves the terminal
// as it found it.
func showLive(ctx context.Context, samples iter.Seq[sample]) error {
	ctx, quit := context.WithCancel(ctx)
	defer quit()
	if keyboard := int(os.Stdin.Fd()); term.IsTerminal(keyboard) {
		cooked, err := term.MakeRaw(keyboard)
		if err != nil {
			return err
		}
		defer func() { _ = term.Restore(keyboard, cooked) }()
		go awaitQuit(quit)
	}
	fmt.Fprintf(os.Stdout, "%s", enterScreen)
	defer fmt.Fprintf(os.Stdout, "%s", leaveScreen)

	arrivals := make(chan sample)
	go samples(func(s sample) bool {
		select {
		case arrivals <- s:
		case <-ctx.Done():
		}
		return ctx.Err() == nil
	})
	view := topView{colour: os.Getenv("NO_COLOR") == ""}
	var drawn [2]int
	for resized := time.Tick(100 * time.Millisecond); ; { // not every system has SIGWINCH
		select {
		case <-ctx.Done():
			return nil
		case s := <-arrivals:
			view.add(s)
		case <-resized:
			if screenSize() == drawn {
				continue
			}
		}
		drawn = screenSize()
		lines := view.draw(drawn[0], drawn[1])
		if _, err := os.Stdout.WriteString(cursorHome + eraseLine + strings.Join(lines, "\n"+eraseLine) + eraseBelow); err != nil {
			return err
		}
	}
}

// screenSize returns the columns and the rows.
func screenSize() [2]int {
	width, height, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil || width == 0 || height == 0 {
		return [2]int{80, 24}
	}
	return [2]int{width, height}
}

func awaitQuit(quit func()) {
	defer quit()
	for keys := make([]byte, 64); ; {
		if n, err := os.Stdin.Read(keys); err != nil || bytes.ContainsAny(keys[:n], quitKeys) {
			return
		}
	}
}
