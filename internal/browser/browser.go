// Package browser keeps web pages away from a server that their visitor can reach and
// their author cannot.
//
// A page has two ways in. It can send a request to another origin, which the browser
// labels as such. Or it can have its own host name resolve to the server (DNS rebinding),
// and then the request has no such label, but carries that name as its Host.
package browser

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

var errCrossOrigin = errors.New("a web page from another origin cannot use this node")

// CheckOrigin refuses a request that a page of another origin has made. Unlike
// http.CrossOriginProtection it covers GET, which can start a backup.
func CheckOrigin(r *http.Request) error {
	switch r.Header.Get("Sec-Fetch-Site") {
	case "same-origin", "none": // the latter is an address that the user has typed
		return nil
	case "": // no browser, or one that labels only its requests to HTTPS and loopback
		for _, name := range []string{"Origin", "Referer"} {
			if from := r.Header.Get(name); from != "" {
				if page, err := url.Parse(from); err != nil || !strings.EqualFold(page.Host, r.Host) {
					return errCrossOrigin
				}
			}
		}
		return nil
	}
	return errCrossOrigin
}

// CheckHost refuses a Host whose meaning a stranger could control. It accepts addresses,
// localhost, and the given names, which may have ports.
func CheckHost(r *http.Request, names []string) error {
	host := hostOf(r.Host)
	// 0.0.0.0 and ::ffff:127.0.0.1 reach loopback too, and requests to them have no label.
	address, err := netip.ParseAddr(host)
	if err == nil && !address.IsUnspecified() && !address.Is4In6() || host == "" || host == "localhost" || strings.HasSuffix(host, ".localhost") ||
		slices.ContainsFunc(names, func(name string) bool { return hostOf(name) == host }) {
		return nil
	}
	return fmt.Errorf("this node does not answer to the name %.100q, which could be a web page's", host)
}

func hostOf(address string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: address}).Hostname(), "."))
}
