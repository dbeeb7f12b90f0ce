package dashboard

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// contentSecurityPolicy lets a page load only this server's own files, and blocks inline scripts.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'self'; frame-ancestors 'none'"

// checkHost sets the security headers, and rejects a request whose Host is neither loopback nor in allowedHosts.
// The dashboard has no authentication, so any website could otherwise read it through DNS rebinding.
func checkHost(allowedHosts []string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentSecurityPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-store")
		host := parseHostname(r.Host)
		address, _ := netip.ParseAddr(host)
		isAllowed := slices.ContainsFunc(allowedHosts, func(allowed string) bool { return parseHostname(allowed) == host })
		if host != "localhost" && !address.IsLoopback() && !isAllowed {
			http.Error(w, "This dashboard does not accept that host name. Start lading ui with --allow-host to add it.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func parseHostname(hostport string) string {
	return strings.ToLower((&url.URL{Host: hostport}).Hostname())
}
